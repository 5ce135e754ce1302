"""The published comparison: FragMend, Tokens2Words and tokens chosen by frequency, each with several starting rows.

Only the new rows train, on the same texts. Frequency gets the cap at which it saves as many tokens as FragMend.
"""

import argparse
import tempfile
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.cells import print_table
from benchmarks.trials import change, short_texts, shown, trained, write_log
from vocabx.common.arrays import Floats
from vocabx.config.params import Model
from vocabx.config.settings import parse_settings
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.excerpts import first_bytes
from vocabx.evaluation.likelihood import answer_bits, excess, per_byte
from vocabx.model.load import load_model
from vocabx.model.weights import weights_folder
from vocabx.stages.main import probe, resize, select
from vocabx.stages.project import Project
from vocabx.stages.scratch import counted
from vocabx.tokenizer.codec import Codec
from vocabx.training.packing import Example

FREQUENCY = "inplace"
ARMS = ["fragmend:fragmend", f"{FREQUENCY}:mean", "fragmend:mean", "tokens2words:tokens2words", f"{FREQUENCY}:focus"]
ARMS += ["fragmend:focus", f"{FREQUENCY}:fragmend"]
SETTINGS = {"select.prune": False, "select.method": "fragmend", "sample.validation_share": 0.05}
SETTINGS |= {"finetune.mode": "rows", "finetune.batch_size": 1}


def tokens_under(project: Project, cap: int) -> float:
    return select.run(change(project, {"select.new_tokens": cap})).answer_tokens


def before_and_after(project: Project, texts: Sequence[Conversation], train_bytes: int) -> tuple[Floats, Floats]:
    resize.run(project)
    folder, seen = project.layout.resized, first_bytes(project.splits.conversations("train"), train_bytes)
    codec = Codec(folder)
    before, examples = answer_bits(load_model(folder), codec, texts), [Example(*own) for own in codec.examples(seen)]
    model, _ = trained(folder, examples, codec.ids_beyond(Codec(project.base.folder)), project.params.finetune)
    return before, answer_bits(model, codec, texts)


def rows(project: Project, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    texts = first_bytes(project.splits.conversations(project.params.serve.split), options.scored_bytes)
    weights, cap, first = weights_folder(options.model), project.params.select.new_tokens, None
    print(f"The base takes {per_byte(answer_bits(load_model(weights), Codec(weights), texts), texts):.3f} bits a byte.")
    wanted, caps = tokens_under(project, cap), range(len(project.base.missing_bytes) + 1, cap + 1)
    change(project, {"select.method": FREQUENCY})
    equal = caps[bisect_left(caps[:-1], True, key=lambda own: tokens_under(project, own) <= wanted)]
    for method, init in (arm.split(":") for arm in options.arms):
        settings = {
            "select.method": method,
            "resize.init": init,
            "select.new_tokens": equal if method == FREQUENCY else cap,
        }
        result = select.run(change(project, settings))
        before, after = before_and_after(project, texts, options.train_bytes)
        first = after if first is None else first
        yield {
            **{"tokens": method, "rows": init, "new": result.new_tokens - len(project.base.missing_bytes)},
            "times fewer": f"{result.base_answer_tokens / result.answer_tokens:.2f}",
            "bits per byte": f"{per_byte(before, texts):.3f} → {per_byte(after, texts):.3f}",
            "against the first": shown(excess(after, first)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS", help="one of chats gives its users' text")
    parser.add_argument("--model", default=Model().name)
    parser.add_argument("--arms", nargs="+", default=ARMS, metavar="METHOD:INIT")
    parser.add_argument("--train-bytes", type=int, default=24_000)
    parser.add_argument("--scored-bytes", type=int, default=6_000)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options, table = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        train, test = (
            write_log(Path(scratch, name), ({"text": own} for own in short_texts(options.corpus / f"{name}.gz")))
            for name in ("train.jsonl", "test.jsonl")
        )
        with counted(train, options.model, test, SETTINGS | {"select.method": FREQUENCY}) as project:
            probe.run(change(project, SETTINGS | parse_settings(options.set)))
            for row in rows(project, options):
                table.append(row)
                print_table(pl.DataFrame(table))


if __name__ == "__main__":
    main()
