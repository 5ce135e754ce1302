"""The byte adapter beside the base and a vocabx vocabulary that train for as long, in a project that has run `bytes`.

All get the same texts, with the same share of the known language.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

import vocabx
from benchmarks.cells import print_table
from benchmarks.trials import trained, write_log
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
from vocabx.research.kazbyte.scores import byte_bits
from vocabx.research.kazbyte.stages.inputs import KNOWN, NEW, held_out, training_texts
from vocabx.research.kazbyte.symbols import plan
from vocabx.stages.main import resize, select
from vocabx.stages.project import Project
from vocabx.stages.scratch import counted
from vocabx.tokenizer.codec import Codec
from vocabx.training.packing import Example

PILOT_TEXTS, PROMPTS, PROMPT_CHARACTERS, WRITTEN_BYTES = 48, 12, 20, 150


def fine_tuned(project: Project, start: Path, seconds: float, folder: Path) -> float:
    """A short pilot tells how many texts fit into `seconds`. Gives the seconds that they took."""
    options, recipe, codec = project.params.bytes, project.params.finetune, Codec(start)
    new_ids = codec.ids_beyond(Codec(project.base.folder))
    new, known = training_texts(project, NEW), training_texts(project, KNOWN)
    steps = plan(new, known, options.new_share, options.patcher_steps + options.a_steps, options, "rival")
    texts = [Conversation((), text.answer.decode()) for step in steps for text in step.texts]
    examples = [Example(*pair) for pair in codec.examples(texts)]
    pilot = examples[:: max(1, len(examples) // PILOT_TEXTS)]
    room = seconds * sum(len(own.answer) for own in pilot) / trained(start, pilot, new_ids, recipe)[1]
    taken = [own for own in examples if (room := room - len(own.answer)) > 0]
    model, took = trained(start, taken, new_ids, recipe)
    save_model(model, start, codec.end_id, folder)
    return took


def bytes_a_second(folder: Path, texts: Sequence[Conversation]) -> float:
    """Sampled at temperature 1, once the prompt is read."""
    written, seconds = 0, 0.0
    for seed, text in enumerate(texts[:PROMPTS]):
        pieces = vocabx.generate(text.answer[:PROMPT_CHARACTERS], model=folder, plain=True, temperature=1, seed=seed)
        next(pieces, "")
        started, own = time.perf_counter(), 0
        while own < WRITTEN_BYTES and (piece := next(pieces, "")):
            own += len(piece.encode())
        written, seconds = written + own, seconds + time.perf_counter() - started
    return written / seconds


def scores(
    project: Project, folder: Path, bits_of: Callable[[Sequence[Conversation]], Floats], questions: Sequence[Question]
) -> dict[str, Any]:
    texts = {corpus: held_out(project, corpus) for corpus in (NEW, KNOWN)}
    row = {f"bits per byte, {c}": f"{bits_of(own).sum() / answer_bytes(own).sum():.3f}" for c, own in texts.items()}
    chosen = accuracy(bits_of, questions)
    return row | {
        "bytes a second": round(bytes_a_second(folder, texts[NEW])),
        "accuracy": "{:.1f} ({:.1f} to {:.1f})".format(chosen.accuracy, *chosen.interval),
    }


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
    name, questions, rows = project.params.model.name, read_questions(options.choices), []
    weights = weights_folder(name)

    def add(title: str, seconds: float, folder: Path, bits_of: Callable[..., Floats] | None = None) -> None:
        bits_of = bits_of or partial(answer_bits, load_model(folder), Codec(folder))
        rows.append({"": title, "seconds": round(seconds), **scores(project, folder, bits_of, questions)})
        print(rows[-1], flush=True)

    adapter = layout.byte_adapter
    add("byte adapter", options.seconds, adapter, partial(byte_bits, load_adapter(adapter, load_model(weights))))
    with tempfile.TemporaryDirectory() as scratch:
        log = write_log(Path(scratch, "new.jsonl"), ({"text": t.answer.decode()} for t in training_texts(project, NEW)))
        settings = {"select.new_tokens": options.new_tokens, "select.prune": False, "resize.init": "focus"}
        started, folder = time.perf_counter(), Path(scratch, "vocabulary")
        with counted(log, name, None, settings | {"sample.test_share": 0.01}) as trial:
            select.run(trial)
            resize.run(trial)
            built = time.perf_counter() - started
            took = fine_tuned(project, trial.layout.resized, options.seconds - built, folder)
        add("vocabx vocabulary", built + took, folder)
        add("base, fine-tuned", fine_tuned(project, weights, options.seconds, folder := Path(scratch, "base")), folder)
    print_table(pl.DataFrame(rows))
    print("Chance is {chance:.1f}, and the commonest answer scores {commonest:.1f}.".format(**guessing(questions)))


if __name__ == "__main__":
    main()
