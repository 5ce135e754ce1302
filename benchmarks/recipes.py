"""Ways to train for the new tokens, beside the plain recipe, by bits per byte on held-out records.

`old split` is the same answers written piece by piece, as a model that misses a macro must go on.
"""

import argparse
import random
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate, islice
from pathlib import Path

import polars as pl
import torch
from transformers import PreTrainedModel

from benchmarks.cells import print_table
from benchmarks.trials import trained
from vocabx.common.hub import model_folder
from vocabx.config.params import Model
from vocabx.config.settings import parse_settings
from vocabx.corpus.excerpts import first_bytes
from vocabx.evaluation.likelihood import answer_bytes, example_bits
from vocabx.stages.main import resize, select
from vocabx.stages.scratch import counted
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.origins import base_pieces
from vocabx.training.finetune import Loss
from vocabx.training.loss import answer_logits, cross_entropy
from vocabx.training.packing import Example, Row, pack

# Unpruned, every piece keeps its base id.
SETTINGS = {"select.prune": False, "sample.validation_share": 0.03, "serve.split": "validation"}
SPLIT_SHARE = 0.1
MIN_TRIES = 3
Pieces = Sequence[Sequence[int]]


def split(examples: Sequence[Example], pieces: Pieces, whether: Callable[[int], bool]) -> list[Example]:
    return [Example(e.prompt, [p for t in e.answer for p in (pieces[t] if whether(t) else [t])]) for e in examples]


def taught_by(control: PreTrainedModel, pieces: Pieces) -> Loss:
    """Adds the control's distribution as a target. A new token's chance counts towards its first piece."""
    firsts = torch.tensor([own[0] if own else 0 for own in pieces])

    def loss(model: PreTrainedModel, row: Row) -> torch.Tensor:
        ids = row.ids[0].tolist()
        old = torch.tensor([[piece for token in ids for piece in pieces[token]]])
        ends = torch.tensor(list(accumulate(len(pieces[token]) for token in ids))) - 1
        with torch.no_grad():
            teacher = Row(old, torch.arange(old.shape[1])[None], None, ends[row.predicting], row.targets)
            wanted = answer_logits(control, teacher).float().softmax(-1)
        logits = answer_logits(model, row)
        chances = torch.zeros_like(wanted).index_add(1, firsts, logits.float().softmax(-1))
        return cross_entropy(logits, row.targets).sum() - (wanted * chances.clamp(min=1e-20).log()).sum()

    return loss


@torch.no_grad()
def never_chosen(model: PreTrainedModel, examples: Sequence[Example], new_ids: Sequence[int]) -> set[int]:
    """The new tokens that were due several times, and that greedy decoding did not once write."""
    due, written = Counter[int](), set()
    for row in pack(examples, 640):
        due.update(row.targets.tolist())
        written.update(row.targets[answer_logits(model, row).argmax(-1) == row.targets].tolist())
    return {token for token in new_ids if due[token] >= MIN_TRIES} - written


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS")
    parser.add_argument("--model", default=Model().name)
    parser.add_argument("--records", type=int, default=128, help="that each model trains on")
    parser.add_argument("--scored-bytes", type=int, default=60_000)
    parser.add_argument("--plain-only", action="store_true", help="just the control and the plain recipe")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    with counted(options.corpus, options.model, None, SETTINGS | parse_settings(options.set)) as project:
        whole = select.run(project)
        cut = 100 - 100 * whole.answer_tokens / whole.base_answer_tokens
        print(f"{whole.new_tokens} new tokens; {cut:.1f}% fewer answer tokens on all held-out records", flush=True)
        resize.run(project)
        start, recipe, shuffler = project.layout.resized, project.params.finetune, random.Random(0)
        codec, plain = Codec(start), Codec(project.base.folder)
        pieces, new_ids = base_pieces(project.base, codec.tokenizer), codec.ids_beyond(plain)
        records = list(islice(project.splits.conversations("train"), options.records))
        held_out = first_bytes(project.splits.conversations(project.params.serve.split), options.scored_bytes)
        examples, scored, old_examples, old_scored = (
            [Example(*pair) for pair in own.examples(texts)] for own in (codec, plain) for texts in (records, held_out)
        )
        rows = []

        def note(name: str, model: PreTrainedModel, seconds: float, own: Sequence[Example] = scored) -> PreTrainedModel:
            def bits(texts: Sequence[Example]) -> str:
                return f"{example_bits(model, texts).sum() / answer_bytes(held_out).sum():.4f}"

            old = "" if own is old_scored or options.plain_only else bits(split(own, pieces, lambda _: True))
            cut = 100 - 100 * sum(len(e.answer) for e in own) / sum(len(e.answer) for e in old_scored)
            rows.append((name, cut, bits(own), old, round(seconds)))
            return model

        weights = model_folder(options.model, weights=True)
        control = note("control", *trained(weights, old_examples, [], recipe), old_scored)
        adapted = note("plain", *trained(start, examples, new_ids, recipe))
        if not options.plain_only:
            unused = never_chosen(adapted, examples, new_ids).__contains__
            warming = recipe.model_copy(update={"row_warmup": options.records // 2})
            note("row warm-up", *trained(start, examples, new_ids, warming))
            some_split = split(examples, pieces, lambda _: shuffler.random() < SPLIT_SHARE)
            note("a tenth in the old split", *trained(start, some_split, new_ids, recipe))
            unpacked = recipe.model_copy(update={"row_tokens": 1})
            note("distilled from the control", *trained(start, examples, new_ids, unpacked, taught_by(control, pieces)))
            without = trained(start, split(examples, pieces, unused), new_ids, recipe)
            note("unused tokens dropped", *without, split(scored, pieces, unused))
    columns = ["recipe", "fewer answer tokens, %", "bits per byte", "old split", "seconds"]
    print_table(pl.DataFrame(rows, columns, orient="row"))


if __name__ == "__main__":
    main()
