"""Catch, before any work starts, the faults that params alone do not show."""

from vocabx.config.layout import Layout
from vocabx.config.params import Params, Probe, Resize
from vocabx.config.settings import read_yaml
from vocabx.corpus.readers.logs import first_records
from vocabx.serving.engines.programs import PROGRAMS, find_program
from vocabx.tokenizer.base import Base


def check(params: Params) -> Base:
    if params.serve.engine in PROGRAMS:
        find_program(params.serve)
    first_records(params.corpus, 1)  # before the model, which is slow to load
    base = Base(params.model.name)
    base.free_entries(params.select.new_tokens)
    [first] = first_records(params.corpus, 1, base.chat)
    base.chat.prompt(first.context)
    if params.serve.engine == "llama.cpp" and base.config:
        from vocabx.serving.gguf import require_exportable  # slow to import

        require_exportable(base.folder)
    return base


def outgrown(params: Params, layout: Layout) -> bool:
    """Whether the params ask for something that this project's dvc.yaml would not run or watch."""
    asks = params.select.probes or (params.resize, params.probe) != (Resize(), Probe())
    return asks and "probe" not in read_yaml(layout.pipeline)["stages"]
