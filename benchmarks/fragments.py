"""The published comparison: FragMend, Tokens2Words and tokens chosen by frequency, each with several starting rows.

Only the new rows train, on the same texts, and with a head of their own, as the published model has. Frequency gets the
cap at which it saves as many tokens as FragMend.
"""

import argparse
import tempfile
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from benchmarks.cells import print_table
from benchmarks.logs import write_log
from benchmarks.trials import change, short_texts, shown, trained
from vocabx.common.arrays import Floats
from vocabx.config.sections.training import Model
from vocabx.config.settings import parse_settings
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.excerpts import first_bytes
from vocabx.evaluation.likelihood import answer_bits, example_bits, excess, per_byte
from vocabx.model.load import load_model
from vocabx.model.weights import weights_folder
from vocabx.research.fragmend.stages import probe, resize, select
from vocabx.stages.project import Project
from vocabx.stages.scratch import counted
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.origins import base_pieces
from vocabx.training.packing import Example

FREQUENCY = "inplace"
ARMS = [f"{method}:{init}" for init in ("mean", "state") for method in (FREQUENCY, "fragmend")]
ARMS += ["fragmend:fragmend", "tokens2words:tokens2words", f"{FREQUENCY}:fragmend"]
SETTINGS = {
    "select.prune": False,
    "select.method": "fragmend",
    "sample.validation_share": 0.05,
    "resize.untie": True,
    "finetune.mode": "rows",
    "finetune.batch_size": 1,
    "finetune.coupled_rows": True,
    "finetune.new_row_rate": 1e-3,
}


class Bits(NamedTuple):
    """For each scored text."""

    untrained: Floats
    trained: Floats


def answer_tokens_at(project: Project, cap: int) -> float:
    return select.run(change(project, {"select.new_tokens": cap})).answer_tokens


def train_rows(project: Project, scored: Sequence[Conversation], train_bytes: int) -> Bits:
    resize.run(project)
    folder = project.layout.resized
    codec = Codec(folder)
    untrained_bits = answer_bits(load_model(folder), codec, scored)
    training_texts = first_bytes(project.splits.conversations("train"), train_bytes)
    examples = [Example(prompt, answer) for prompt, answer in codec.examples(training_texts)]
    model = trained(folder, examples, codec.ids_beyond(Codec(project.base.folder)), project.params.finetune).model
    return Bits(untrained_bits, answer_bits(model, codec, scored))


def bits_in_pieces(project: Project, texts: Sequence[Conversation]) -> float:
    """What the cuts alone cost: the base's bits per byte if it reads each new token as its pieces."""
    codec = Codec(project.layout.tokenizer)
    pieces = base_pieces(project.base, codec.tokenizer)

    def in_pieces(ids: Sequence[int]) -> list[int]:
        return [piece for token in ids for piece in pieces[token]]

    examples = [Example(in_pieces(prompt), in_pieces(answer)) for prompt, answer in codec.examples(texts)]
    return per_byte(example_bits(load_model(weights_folder(project.base.name)), examples), texts)


def frequency_cap(project: Project, answer_tokens: float, max_cap: int) -> int:
    """The smallest cap at which tokens chosen by frequency make answers as short."""
    change(project, {"select.method": FREQUENCY})
    caps = range(len(project.base.missing_bytes) + 1, max_cap + 1)
    return caps[bisect_left(caps[:-1], True, key=lambda cap: answer_tokens_at(project, cap) <= answer_tokens)]


def rows(project: Project, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    texts = first_bytes(project.splits.conversations(project.params.serve.split), options.scored_bytes)
    weights = weights_folder(options.model)
    print(f"The base takes {per_byte(answer_bits(load_model(weights), Codec(weights), texts), texts):.3f} bits a byte.")
    cap = project.params.select.new_tokens
    fragmend_tokens = answer_tokens_at(project, cap)
    print(f"Reading FragMend's tokens in pieces, it takes {bits_in_pieces(project, texts):.3f}.")
    equal_cap = frequency_cap(project, fragmend_tokens, cap)
    first_arm_bits = None
    for arm in options.arms:
        method, init = arm.split(":")
        settings = {
            "select.method": method,
            "resize.init": init,
            "select.new_tokens": equal_cap if method == FREQUENCY else cap,
        }
        prediction = select.run(change(project, settings))
        bits = train_rows(project, texts, options.train_bytes)
        if first_arm_bits is None:
            first_arm_bits = bits.trained
        yield {
            "tokens": method,
            "rows": init,
            "new": prediction.new_tokens - len(project.base.missing_bytes),
            "times fewer": f"{prediction.base_answer_tokens / prediction.answer_tokens:.2f}",
            "bits per byte": f"{per_byte(bits.untrained, texts):.3f} → {per_byte(bits.trained, texts):.3f}",
            "against the first": shown(excess(bits.trained, first_arm_bits)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS", help="one of chats gives its users' text")
    parser.add_argument("--model", default=Model().name)
    parser.add_argument("--arms", nargs="+", default=ARMS, metavar="METHOD:INIT")
    parser.add_argument("--probe", type=Path, help="the data/probe of a project with this model and corpus")
    parser.add_argument("--train-bytes", type=int, default=24_000)
    parser.add_argument("--scored-bytes", type=int, default=6_000)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    table = []
    settings = SETTINGS | parse_settings(options.set)
    with tempfile.TemporaryDirectory() as scratch:
        train, test = (
            write_log(Path(scratch, name), ({"text": text} for text in short_texts(options.corpus / f"{name}.gz")))
            for name in ("train.jsonl", "test.jsonl")
        )
        with counted(train, options.model, test, settings | {"select.method": FREQUENCY}, options.probe) as project:
            change(project, settings)
            if not options.probe:
                probe.run(project)
            for row in rows(project, options):
                table.append(row)
                print_table(pl.DataFrame(table))


if __name__ == "__main__":
    main()
