"""The base, the control and the adapted model by likelihood: bits per byte, and multiple choice."""

import random
from functools import partial
from pathlib import Path
from typing import Any

from vocabx.common.files import write_json
from vocabx.common.hub import model_folder
from vocabx.config.layout import ADAPTED, CONTROL, FORMAT, SIDES
from vocabx.corpus.excerpts import first_bytes
from vocabx.corpus.readers.questions import read_questions
from vocabx.evaluation.choices import accuracy, guessing
from vocabx.evaluation.likelihood import answer_bits, answer_bytes, excess
from vocabx.model.load import load_model
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec


def run(project: Project) -> None:
    params, layout, options = project.params, project.layout, project.params.evaluate
    questions = read_questions(Path(options.choices).expanduser()) if options.choices else []
    questions = random.Random(0).sample(questions, min(options.questions, len(questions)))  # files come sorted by label
    held_out = first_bytes(project.splits.conversations(params.serve.split), options.scored_bytes)
    size = int(answer_bytes(held_out).sum())
    folders = {side: layout.models / side for side in SIDES} | {"base": model_folder(params.model.name, weights=True)}
    bits, models = {}, dict[str, dict[str, Any]]()
    for name, folder in folders.items():
        model, codec = load_model(folder), Codec(folder)
        bits[name] = answer_bits(model, codec, held_out)
        tokens = sum(len(answer) for _, answer in codec.examples(held_out))
        models[name] = {"bits_per_byte": round(float(bits[name].sum()) / size, 4), "tokens": tokens}
        models[name] |= accuracy(partial(answer_bits, model, codec), questions) if questions else {}
        del model
    result = {"format": FORMAT, "bytes": size, **models, "excess_bits": excess(bits[ADAPTED], bits[CONTROL])}
    write_json(layout.evaluation, result | ({"questions": len(questions), **guessing(questions)} if questions else {}))
