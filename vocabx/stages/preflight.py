"""Catch, before any work starts, the faults that params alone do not show."""

from vocabx.common.errors import VocabxError
from vocabx.config.params import Params
from vocabx.corpus.readers.logs import first_records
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
    if params.serve.engine == "llama.cpp" and base.config:
        from vocabx.serving.gguf.file import require_exportable  # slow to import

        require_exportable(base.folder, base.name, untied=params.unties)
    return base
