"""Catch, before any work starts, the faults that params alone do not show."""

from vocabx.common.errors import VocabxError
from vocabx.config.params import Params
from vocabx.corpus.readers.logs import first_records
from vocabx.corpus.shards import require_enough_sources
from vocabx.evaluation.own_metric import find_function
from vocabx.serving.engines.programs import PROGRAMS, find_program
from vocabx.tokenizer.base import Base


def check(params: Params) -> Base:
    if params.serve.engine in PROGRAMS:
        find_program(params.serve)
    if params.serve.metric:
        find_function(params.serve.metric)
    first_records(params.corpus, 1)  # before the model, which is slow to load
    base = Base(params.model.name)
    base.free_entries(params.select.new_tokens)
    quantised = base.config.get("quantization_config")
    if quantised:
        raise VocabxError(
            f"{base.name} is quantised ({quantised.get('quant_method', 'bitsandbytes')}), and such weights cannot be "
            "refitted; name the 16-bit model that it was made from, and quantise the result"
        )
    [first] = first_records(params.corpus, 1, base.chat)
    base.chat.prompt(first.context)
    return base


def check_project(params: Params, *, is_new: bool = False) -> Base:
    """As `check`, and what only a run that trains and serves needs.

    A project that `is_new` is told if no stock server could run its result, whichever engine measures it.
    """
    base = check(params)
    taught_records = params.distill.records if params.distills else None
    require_enough_sources(params.corpus, params.sample, params.select.min_records, taught_records, base.chat)
    if (is_new or params.serve.engine in PROGRAMS) and base.config.get("model_type"):
        from vocabx.model.classes import require_loadable  # these are slow to import
        from vocabx.serving.support import require_servable

        require_loadable(base.folder, base.name)
        require_servable(base.folder, base.name, params.serve.engine, untied=params.unties)
    return base
