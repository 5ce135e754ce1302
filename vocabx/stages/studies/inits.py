"""Every row initialiser on one vocabulary: bits per byte at the start, and after the same training of the new rows."""

import math
import time
from collections.abc import Mapping
from pathlib import Path

from vocabx.common.files import scratch_in, write_json
from vocabx.config.params import Params
from vocabx.config.sections.training import Finetune
from vocabx.config.settings import changed, flattened
from vocabx.corpus.excerpts import first_bytes
from vocabx.evaluation.likelihood import bits_per_byte
from vocabx.model.load import load_model
from vocabx.model.rows.start import Initialiser
from vocabx.model.weights import weights_folder
from vocabx.report.plots import plot_inits
from vocabx.report.results import InitScores
from vocabx.stages.main import select
from vocabx.stages.project import Project
from vocabx.stages.scratch import counted
from vocabx.tokenizer.codec import Codec
from vocabx.training.finetune import train
from vocabx.training.packing import Example
from vocabx.training.resized import INITS, write_resized

STEPS = 40
VALIDATION_SHARE = 0.05


def run(project: Project, *, inits: Mapping[str, Initialiser] = INITS) -> None:
    params = project.params
    options = params.inits
    with counted(options.corpus or params.corpus.path, params.model.name, None, _settings(params)) as trial:
        select.run(trial)
        codec = Codec(trial.layout.tokenizer)
        base_codec = Codec(trial.base.folder)
        held_out = first_bytes(trial.splits.conversations("validation"), options.scored_bytes)
        training_texts = first_bytes(trial.splits.conversations("train"), options.train_bytes)
        examples = [Example(prompt, answer) for prompt, answer in codec.examples(training_texts)]
        config = _row_training(params.finetune, len(examples))

        def score(name: str, folder: Path) -> InitScores:
            started = time.perf_counter()
            conversations = trial.splits.conversations("train")
            init_params = changed(params, {"resize.init": name})
            write_resized(trial.base, trial.layout.tokenizer, folder, init_params, conversations, inits=inits)
            seconds = round(time.perf_counter() - started, 1)
            model = load_model(folder)
            bits_before = bits_per_byte(model, codec, held_out)
            list(train(model, examples, codec.ids_beyond(base_codec), config, name=f"training {name}"))
            return InitScores(start=bits_before, trained=bits_per_byte(model, codec, held_out), seconds=seconds)

        base_bits = bits_per_byte(load_model(weights_folder(trial.base.name)), base_codec, held_out)
        results = {"base": InitScores(start=base_bits)}
        for name in inits:
            with scratch_in(trial.layout.models) as scratch:
                results[name] = score(name, Path(scratch))
    plot_inits(results, project.layout.inits.with_suffix(".svg"))
    write_json(project.layout.inits, results)


def _row_training(finetune: Finetune, num_examples: int) -> Finetune:
    """One pass over the examples, in which only the new rows learn."""
    shared = finetune.model_dump(include={"new_row_rate", "coupled_rows", "row_tokens", "checkpointing", "seed"})
    return Finetune(mode="rows", batch_size=math.ceil(num_examples / STEPS), **shared)


def _settings(params: Params) -> dict[str, object]:
    """The project's, but unpruned, so that all of the gap to the base is due to the new rows."""
    sections = ["prices", "protect", "mine", "estimate"]
    if not params.inits.corpus:
        sections.append("corpus")
    return flattened(params, *sections) | {
        "sample.seed": params.sample.seed,
        "sample.validation_share": VALIDATION_SHARE,
        "serve.split": "validation",
        "select.new_tokens": params.inits.new_tokens,
        "select.prune": False,
    }
