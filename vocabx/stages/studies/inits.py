"""Every row initialiser on one vocabulary: bits per byte at the start, and after the same training of the new rows."""

import math
import time
from pathlib import Path

from vocabx.common.files import scratch_in, write_json
from vocabx.config.params import Params
from vocabx.config.sections.training import Finetune
from vocabx.config.settings import changed, flattened
from vocabx.corpus.excerpts import first_bytes
from vocabx.evaluation.likelihood import bits_per_byte
from vocabx.model.load import load_model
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


def run(project: Project) -> None:
    params, options = project.params, project.params.inits
    with counted(options.corpus or params.corpus.path, params.model.name, None, _settings(params)) as trial:
        select.run(trial)
        base, codec, plain = trial.base, Codec(trial.layout.tokenizer), Codec(trial.base.folder)
        held_out = first_bytes(trial.splits.conversations("validation"), options.scored_bytes)
        texts = first_bytes(trial.splits.conversations("train"), options.train_bytes)
        examples = [Example(*pair) for pair in codec.examples(texts)]
        rates = params.finetune.model_dump(
            include={"new_row_rate", "coupled_rows", "row_tokens", "checkpointing", "seed"}
        )
        recipe = Finetune(mode="rows", batch_size=math.ceil(len(examples) / STEPS), **rates)

        untouched = load_model(weights_folder(base.name))
        results = {"base": InitScores(start=bits_per_byte(untouched, plain, held_out))}
        del untouched
        for name in INITS:
            with scratch_in(trial.layout.models) as scratch:
                started, own = time.perf_counter(), changed(params, {"resize.init": name})
                write_resized(base, trial.layout.tokenizer, Path(scratch), own, trial.splits.conversations("train"))
                seconds, model = round(time.perf_counter() - started, 1), load_model(Path(scratch))
                start = bits_per_byte(model, codec, held_out)
                list(train(model, examples, codec.ids_beyond(plain), recipe, name=f"training {name}"))
                results[name] = InitScores(start=start, trained=bits_per_byte(model, codec, held_out), seconds=seconds)
                del model
    plot_inits(results, project.layout.inits.with_suffix(".svg"))
    write_json(project.layout.inits, results)


def _settings(params: Params) -> dict[str, object]:
    """The project's, but unpruned, so that all of the gap to the base is due to the new rows."""
    sections = ("prices", "protect", "mine", "estimate", *([] if params.inits.corpus else ["corpus"]))
    return flattened(params, *sections) | {
        "sample.seed": params.sample.seed,
        "sample.validation_share": VALIDATION_SHARE,
        "serve.split": "validation",
        "select.new_tokens": params.inits.new_tokens,
        "select.prune": False,
    }
