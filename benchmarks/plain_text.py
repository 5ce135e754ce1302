"""Whether a vocabulary for a shredded language does harm: a new project's recipe for plain text, beside its control.

With half the tokens, the vocabulary is fine-tuned as long as the control if it reads the same text twice, or with
`--records`, twice as much. Both replay as much text, once. The vocabulary's seconds include starting its rows.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from benchmarks.cells import print_table
from benchmarks.logs import write_log
from benchmarks.trials import change, short_texts, shown
from vocabx.config.layout import ADAPTED, CONTROL
from vocabx.config.params import Params
from vocabx.config.sections.training import Model
from vocabx.config.settings import parse_settings
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.excerpts import first_bytes
from vocabx.evaluation.lattice import summed_bits
from vocabx.evaluation.likelihood import answer_bits, excess, per_byte
from vocabx.model.load import load_model
from vocabx.model.weights import weights_folder
from vocabx.operating.sizing import PLAIN_TEXT, PLAIN_TRIAL
from vocabx.stages.main import fine_tune, resize, select
from vocabx.stages.project import Project
from vocabx.stages.scratch import counted
from vocabx.tokenizer.codec import Codec

WINDOW_BYTES = 256  # summing over splits takes a step for each token of the longest text


def side_settings(params: Params, batches: Sequence[int], records: Sequence[int] | None) -> Iterator[dict[str, object]]:
    """For the control, and then for the adapted side. The replayed text is a share of what the latter reads."""
    config = params.finetune
    for index, batch_size in enumerate(batches):
        if records:
            relative_length = records[index] / records[1]
            length = {"sample.finetune_records": records[index]}
        else:
            relative_length = 1 + index
            length = {"finetune.epochs": (1 + index) * config.epochs}
        replay_share = config.replay_share / relative_length
        yield {**length, "finetune.batch_size": batch_size, "finetune.replay_share": replay_share}


def compare(project: Project, known: Sequence[Conversation], options: argparse.Namespace) -> None:
    texts = first_bytes(project.splits.conversations(project.params.serve.split), options.scored_bytes)
    weights = weights_folder(project.params.model.name)
    untouched = answer_bits(load_model(weights), Codec(weights), known)
    select.run(project)
    rows = []
    summed = {}
    sides = side_settings(project.params, options.batches, options.records)
    for side, settings in zip((CONTROL, ADAPTED), sides, strict=True):
        change(project, settings)
        started = time.perf_counter()
        if side == ADAPTED:
            resize.run(project)
        fine_tune.run(project, side)
        seconds = round(time.perf_counter() - started)
        folder = project.layout.models / side
        model = load_model(folder)
        codec = Codec(folder)
        summed[side] = summed_bits(model, folder, texts)
        row = {"": side, "seconds": seconds, "tokens": sum(len(answer) for _, answer in codec.examples(texts))}
        row["bits per byte"] = f"{per_byte(answer_bits(model, codec, texts), texts):.3f}"
        row["over all splits"] = f"{per_byte(summed[side], texts):.3f}"
        row["against the control"] = shown(excess(summed[side], summed[CONTROL]))
        rows.append(row | {"known language": shown(excess(answer_bits(model, codec, known), untouched))})
        print_table(pl.DataFrame(rows))


def write_windows(log: Path, file: Path) -> Path:
    return write_log(file, ({"text": text} for text in short_texts(log, WINDOW_BYTES)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS")
    parser.add_argument("known", type=Path, metavar="KNOWN", help="a corpus in a language that the model knows")
    parser.add_argument("--model", default=Model().name)
    parser.add_argument("--scored-bytes", type=int, default=15_000)
    parser.add_argument("--batches", type=int, nargs=2, default=(3, 3), metavar=("CONTROL", "ADAPTED"))
    parser.add_argument("--records", type=int, nargs=2, metavar=("CONTROL", "ADAPTED"), help="each is read once")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    texts = short_texts(options.known / "test.jsonl.gz")
    texts = random.Random(0).sample(texts, len(texts))
    known = first_bytes((Conversation((), text) for text in texts), 30_000)
    settings = PLAIN_TEXT | PLAIN_TRIAL | {"sample.validation_share": 0.05} | parse_settings(options.set)
    with tempfile.TemporaryDirectory() as scratch:
        train = write_windows(options.corpus / "train.jsonl.gz", Path(scratch, "train.jsonl"))
        test = write_windows(options.corpus / "test.jsonl.gz", Path(scratch, "test.jsonl"))
        with counted(train, options.model, test, settings) as project:
            compare(project, known, options)


if __name__ == "__main__":
    main()
