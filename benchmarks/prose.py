"""The adapted model beside its control, by bits per byte on held-out records.

`old split` is the same answers written piece by piece, as a model that misses a macro must go on.
"""

import argparse
from itertools import islice
from pathlib import Path

import polars as pl

from benchmarks.cells import print_table
from benchmarks.trials import trained
from vocabx.config.sections.training import Model
from vocabx.config.settings import parse_settings
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.excerpts import first_bytes
from vocabx.evaluation.likelihood import answer_bytes, example_bits
from vocabx.model.weights import weights_folder
from vocabx.stages.main import resize, select
from vocabx.stages.scratch import counted
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.origins import base_pieces
from vocabx.training.packing import Example

# Unpruned, every piece keeps its base id.
SETTINGS = {"select.prune": False, "sample.validation_share": 0.03, "serve.split": "validation"}


def examples_of(codec: Codec, conversations: list[Conversation]) -> list[Example]:
    return [Example(prompt, answer) for prompt, answer in codec.examples(conversations)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS")
    parser.add_argument("--model", default=Model().name)
    parser.add_argument("--records", type=int, default=128, help="that each model trains on")
    parser.add_argument("--scored-bytes", type=int, default=60_000)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    with counted(options.corpus, options.model, None, SETTINGS | parse_settings(options.set)) as project:
        whole = select.run(project)
        cut = 100 - 100 * whole.answer_tokens / whole.base_answer_tokens
        print(f"{whole.new_tokens} new tokens; {cut:.1f}% fewer answer tokens on all held-out records", flush=True)
        resize.run(project)
        start = project.layout.resized
        recipe = project.params.finetune
        codec, plain = Codec(start), Codec(project.base.folder)
        pieces = base_pieces(project.base, codec.tokenizer)
        new_ids = codec.ids_beyond(plain)
        records = list(islice(project.splits.conversations("train"), options.records))
        held_out = first_bytes(project.splits.conversations(project.params.serve.split), options.scored_bytes)
        scored = examples_of(codec, held_out)
        old_scored = examples_of(plain, held_out)
        size = answer_bytes(held_out).sum()
        control, _ = trained(weights_folder(options.model), examples_of(plain, records), [], recipe)
        adapted, _ = trained(start, examples_of(codec, records), new_ids, recipe)
        split = [
            Example(example.prompt, [piece for token in example.answer for piece in pieces[token]])
            for example in scored
        ]
        ways = {"control": (control, old_scored), "adapted": (adapted, scored), "adapted, old split": (adapted, split)}
        rows = [
            (name, sum(len(example.answer) for example in texts), f"{example_bits(model, texts).sum() / size:.4f}")
            for name, (model, texts) in ways.items()
        ]
    print_table(pl.DataFrame(rows, ["model", "answer tokens", "bits per byte"], orient="row"))


if __name__ == "__main__":
    main()
