"""Stage A: train the adapter around the frozen body, or, as a control, with the body's layers taken out."""

from contextlib import nullcontext

from vocabx.common.files import replacing_folder
from vocabx.config.layout import NO_BODY
from vocabx.model.load import load_model
from vocabx.model.weights import weights_folder
from vocabx.research.kazbyte.base_tokens import BaseTokens
from vocabx.research.kazbyte.folder import load_patcher, save_adapter
from vocabx.research.kazbyte.stages.inputs import KNOWN, NEW, resumable, training_texts
from vocabx.research.kazbyte.training import new_model, stage_a
from vocabx.stages.project import Project


def run(project: Project, variant: str) -> None:
    base_name = project.params.model.name
    options = project.params.bytes
    layout = project.layout
    base = load_model(weights_folder(base_name))
    patcher = load_patcher(layout.patcher, options.width, options.layers, base.device, whole_words=True)
    model = new_model(patcher, base, BaseTokens(project.base), options)
    with resumable(project, "stage-a", layout.patcher, variant=variant) as checkpoint:
        with model.without_layers() if variant == NO_BODY else nullcontext():
            stage_a(model, training_texts(project, NEW), training_texts(project, KNOWN), options, checkpoint)
        with replacing_folder(layout.stage_a / variant) as folder:
            save_adapter(model, base_name, folder, with_attention=False)
