"""Catch, before any work starts, the faults that params alone do not show."""

from vocabx.common.errors import VocabxError
from vocabx.config.layout import Layout
from vocabx.config.params import Params
from vocabx.config.sections.research import Probe
from vocabx.config.sections.training import Resize
from vocabx.config.settings import read_yaml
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
    if quantised := base.config.get("quantization_config"):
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


def outgrown(params: Params, layout: Layout) -> bool:
    """Whether the params ask for something that this project's dvc.yaml would not run or watch."""
    starts = params.resize.model_copy(update={"row_multiple": Resize().row_multiple}), params.probe
    probes = params.select.probes or starts not in ((Resize(), Probe()), (Resize(), Probe(mapped=True)))
    needed = {"probe": probes, "teach": params.distills or params.model.served}
    if any(asked and not has_stage(layout, stage) for stage, asked in needed.items()):
        return True
    # A stage must watch each later param that the project makes use of.
    watching = {("teach", "distill.renamed_share"): params.distills and params.distill.renamed_share > 0}
    watching["select", "serve.prefix_cache"] = params.prices.system is None
    stages = read_yaml(layout.pipeline)["stages"]
    return any(used and name not in stages[stage].get("params", ()) for (stage, name), used in watching.items())


def has_stage(layout: Layout, stage: str) -> bool:
    return stage in read_yaml(layout.pipeline)["stages"]
