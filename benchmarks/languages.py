"""FragMend, Tokens2Words, in-place BPE and vocabx on text that the base shreds, each trained on as many tokens.

The base gets a quarter more, so that it trains for at least as long. A corpus of chats gives its users' sentences.
"""

import argparse
import math
import tempfile
from collections.abc import Iterator
from itertools import accumulate, cycle, takewhile
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.cells import print_table, read_log
from benchmarks.trials import change, trained, write_log
from vocabx.common.files import read_json
from vocabx.config.params import Model
from vocabx.config.settings import parse_settings
from vocabx.corpus.excerpts import first_bytes, windows
from vocabx.evaluation.likelihood import bits_per_byte
from vocabx.model.weights import weights_folder
from vocabx.stages.main import probe, resize, select
from vocabx.stages.project import Project
from vocabx.stages.scratch import counted
from vocabx.tokenizer.codec import Codec
from vocabx.training.packing import Example

INITS = {"tokens2words": "tokens2words", "fragmend": "fragmend", "fragmend-priced": "fragmend"}
METHODS = [*INITS, "inplace", "vocabx"]
SETTINGS = {"select.prune": False, "select.min_records": 3, "sample.validation_share": 0.05, "resize.init": "weighted"}
STEP_TOKENS = 500
BASE_ALLOWANCE = 1.25


def plain_text(source: Path, target: Path) -> Path:
    texts = (c.context[-1].content if c.context else c.answer for c in read_log(source))
    return write_log(target, ({"text": part.strip()} for text in texts for part in windows(text) if part.strip()))


def scored(project: Project, folder: Path, tokens: float, scored_bytes: int) -> dict[str, Any]:
    codec, recipe = Codec(folder), project.params.finetune
    examples = [Example(*pair) for pair in codec.examples(list(project.splits.conversations("train")))]
    count = len(list(takewhile(lambda total: total <= tokens, accumulate(len(e.answer) for e in cycle(examples)))))
    recipe = recipe.model_copy(update={"batch_size": math.ceil(count * STEP_TOKENS / tokens)})
    chosen = [examples[number % len(examples)] for number in range(count)]
    model, seconds = trained(folder, chosen, codec.ids_beyond(Codec(project.base.folder)), recipe)
    held_out = first_bytes(project.splits.conversations(project.params.serve.split), scored_bytes)
    return {"bits per byte": f"{bits_per_byte(model, codec, held_out):.3f}", "seconds": round(seconds)}


def rows(project: Project, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    init = project.params.resize.init
    if INITS.keys() & options.methods or options.probe_only:
        probe.run(change(project, {"select.method": "fragmend"}))
        counts = read_json(project.layout.probe / "counts.json")
    if options.probe_only:
        yield counts
        return
    weights = weights_folder(options.model)
    base = scored(project, weights, BASE_ALLOWANCE * options.tokens, options.scored_bytes)
    yield {"method": "base", "items found": "", "new tokens": 0, "times fewer": "1.00", **base}
    for method in options.methods:
        result = select.run(change(project, {"select.method": method, "resize.init": INITS.get(method, init)}))
        added, kind = (
            result.new_tokens - len(project.base.missing_bytes),
            "words" if method == METHODS[0] else "fragments",
        )
        if added:
            resize.run(project)
        yield {
            "method": method,
            "items found": f"{counts[f'{kind}_rebuilt']} of {counts[kind]}" if method in INITS else "",
            "new tokens": added,
            "times fewer": f"{result.base_answer_tokens / result.answer_tokens:.2f}",
            **(scored(project, project.layout.resized, options.tokens, options.scored_bytes) if added else base),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, nargs="+", metavar="CORPUS")
    parser.add_argument("--model", default=Model().name)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--tokens", type=int, default=15_000, help="that each model trains on")
    parser.add_argument("--scored-bytes", type=int, default=15_000)
    parser.add_argument("--probe-only", action="store_true", help="only count what the model rebuilds")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    for corpus in options.corpora:
        with tempfile.TemporaryDirectory() as scratch:
            train, test = (plain_text(corpus / f"{n}.jsonl.gz", Path(scratch, f"{n}.jsonl")) for n in ("train", "test"))
            with counted(train, options.model, test, SETTINGS | parse_settings(options.set)) as project:
                print_table(pl.DataFrame([{"corpus": corpus.name} | row for row in rows(project, options)]))


if __name__ == "__main__":
    main()
