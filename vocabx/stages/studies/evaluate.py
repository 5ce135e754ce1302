"""The base, the control and the adapted model by likelihood: bits per byte, and multiple choice."""

import random
from functools import partial
from pathlib import Path

from vocabx.common.files import write_json
from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.corpus.excerpts import first_bytes
from vocabx.corpus.readers.questions import read_questions
from vocabx.evaluation.choices import accuracy, guessing
from vocabx.evaluation.lattice import summed_bits
from vocabx.evaluation.likelihood import answer_bits, answer_bytes, excess, per_byte
from vocabx.model.load import load_model
from vocabx.model.weights import weights_folder
from vocabx.report.results import Evaluation, Likelihood
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec


def run(project: Project) -> None:
    params, layout = project.params, project.layout
    options = params.evaluate
    questions = read_questions(Path(options.choices).expanduser()) if options.choices else []
    questions = random.Random(0).sample(questions, min(options.questions, len(questions)))  # files come sorted by label
    held_out = first_bytes(project.splits.conversations(params.serve.split), options.scored_bytes)
    folders = {side: layout.models / side for side in SIDES} | {"base": weights_folder(params.model.name)}
    bits = {}
    summed = {}
    models = {}
    for name, folder in folders.items():
        model = load_model(folder)
        codec = Codec(folder)
        bits[name] = answer_bits(model, codec, held_out)
        tokens = sum(len(answer) for _, answer in codec.examples(held_out))
        chosen = accuracy(partial(answer_bits, model, codec), questions)._asdict() if questions else {}
        models[name] = Likelihood(bits_per_byte=per_byte(bits[name], held_out), tokens=tokens, **chosen)
        if options.all_splits:
            summed[name] = summed_bits(model, folder, held_out)
            models[name].summed_bits_per_byte = per_byte(summed[name], held_out)
        del model
    asked = {"questions": len(questions), **guessing(questions)} if questions else {}
    whole = {"bytes": answer_bytes(held_out).sum(), "excess_bits": excess(bits[ADAPTED], bits[CONTROL])}
    whole |= {"summed_excess_bits": excess(summed[ADAPTED], summed[CONTROL])} if summed else {}
    write_json(layout.evaluation, Evaluation.model_validate(whole | models | asked))
