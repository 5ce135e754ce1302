"""The byte adapter beside the base and a vocabx vocabulary that train for as long, in a project that has run `bytes`.

All get the same texts, with the same share of the known language.
"""

import argparse
import tempfile
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import polars as pl

import vocabx
from benchmarks.cells import print_table
from benchmarks.logs import write_log
from benchmarks.trials import trained
from vocabx.common.arrays import Floats
from vocabx.config.layout import Layout
from vocabx.config.settings import load_params, parse_settings
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.readers.questions import Question, read_questions
from vocabx.evaluation.choices import accuracy, guessing
from vocabx.evaluation.likelihood import answer_bits, answer_bytes
from vocabx.model.load import load_model, save_model
from vocabx.model.weights import weights_folder
from vocabx.research.kazbyte.folder import load_adapter
from vocabx.research.kazbyte.schedule import plan_steps
from vocabx.research.kazbyte.scores import byte_bits
from vocabx.research.kazbyte.stages.inputs import KNOWN, NEW, held_out, training_texts
from vocabx.stages.main import resize, select
from vocabx.stages.project import Project
from vocabx.stages.scratch import counted
from vocabx.tokenizer.codec import Codec
from vocabx.training.packing import Example

PILOT_TEXTS = 48
PROMPTS = 12
PROMPT_CHARACTERS = 20
WRITTEN_BYTES = 150  # for each prompt
Scorer = Callable[[Sequence[Conversation]], Floats]  # the bits that each answer takes


def fine_tune_for(project: Project, start: Path, seconds: float, folder: Path) -> float:
    """A short pilot tells how many texts fit into `seconds`. Gives the seconds that they took."""
    options = project.params.bytes
    config = project.params.finetune
    codec = Codec(start)
    new_ids = codec.ids_beyond(Codec(project.base.folder))
    new = training_texts(project, NEW)
    known = training_texts(project, KNOWN)
    steps = plan_steps(new, known, options.new_share, options.patcher_steps + options.a_steps, options, "rival")
    texts = [Conversation((), text.answer.decode()) for step in steps for text in step]
    examples = [Example(prompt, answer) for prompt, answer in codec.examples(texts)]

    pilot = examples[:: max(1, len(examples) // PILOT_TEXTS)]
    tokens_a_second = sum(len(example.answer) for example in pilot) / trained(start, pilot, new_ids, config).seconds
    running_tokens = list(accumulate(len(example.answer) for example in examples))
    num_examples = bisect_left(running_tokens, seconds * tokens_a_second)
    result = trained(start, examples[:num_examples], new_ids, config)
    save_model(result.model, start, codec.eos_token_id, folder)
    return result.seconds


def bytes_a_second(folder: Path, texts: Sequence[Conversation]) -> float:
    """Sampled at temperature 1, once the prompt is read."""
    total_bytes = 0
    seconds = 0.0
    for seed, text in enumerate(texts[:PROMPTS]):
        pieces = vocabx.generate(text.answer[:PROMPT_CHARACTERS], model=folder, plain=True, temperature=1, seed=seed)
        next(pieces, "")
        started = time.perf_counter()
        written = 0
        for piece in pieces:
            written += len(piece.encode())
            if written >= WRITTEN_BYTES:
                break
        seconds += time.perf_counter() - started
        total_bytes += written
    return total_bytes / seconds


def scores(project: Project, folder: Path, bits_of: Scorer, questions: Sequence[Question]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for corpus in (NEW, KNOWN):
        texts = held_out(project, corpus)
        row[f"bits per byte, {corpus}"] = f"{bits_of(texts).sum() / answer_bytes(texts).sum():.3f}"
    row["bytes a second"] = round(bytes_a_second(folder, held_out(project, NEW)))
    result = accuracy(bits_of, questions)
    row["accuracy"] = "{:.1f} ({:.1f} to {:.1f})".format(result.accuracy, *result.interval)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, metavar="PROJECT")
    parser.add_argument("choices", type=Path, metavar="QUESTIONS", help="such as SIB-200's in the new language")
    parser.add_argument("--seconds", type=float, required=True, help="that the patcher and stages A and B trained")
    parser.add_argument("--new-tokens", type=int, default=2000)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="such as the rivals' recipe")
    options = parser.parse_args()
    layout = Layout(options.project)
    project = Project(load_params(layout.params, parse_settings(options.set)), layout)
    name = project.params.model.name
    questions = read_questions(options.choices)
    rows = []
    weights = weights_folder(name)

    def add(title: str, seconds: float, folder: Path, bits_of: Scorer | None = None) -> None:
        bits_of = bits_of or partial(answer_bits, load_model(folder), Codec(folder))
        rows.append({"": title, "seconds": round(seconds), **scores(project, folder, bits_of, questions)})
        print(rows[-1], flush=True)

    adapter = layout.byte_adapter
    add("byte adapter", options.seconds, adapter, partial(byte_bits, load_adapter(adapter, load_model(weights))))
    with tempfile.TemporaryDirectory() as scratch:
        records = ({"text": text.answer.decode()} for text in training_texts(project, NEW))
        log = write_log(Path(scratch, "new.jsonl"), records)
        settings = {"select.new_tokens": options.new_tokens, "select.prune": False, "resize.init": "distill"}
        vocabulary_folder = Path(scratch, "vocabulary")
        started = time.perf_counter()
        with counted(log, name, None, settings | {"sample.test_share": 0.01}) as trial:
            select.run(trial)
            resize.run(trial)
            building_seconds = time.perf_counter() - started
            seconds = fine_tune_for(
                project, trial.layout.resized, options.seconds - building_seconds, vocabulary_folder
            )
        add("vocabx vocabulary", building_seconds + seconds, vocabulary_folder)
        base_folder = Path(scratch, "base")
        add("base, fine-tuned", fine_tune_for(project, weights, options.seconds, base_folder), base_folder)
    print_table(pl.DataFrame(rows))
    print("Chance is {chance:.1f}, and the commonest answer scores {commonest:.1f}.".format(**guessing(questions)))


if __name__ == "__main__":
    main()
