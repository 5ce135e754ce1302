"""Stage A: train the adapter around the frozen body, or, as a control, with the body's layers taken out."""

from contextlib import nullcontext

from vocabx.common.files import replacing_folder
from vocabx.config.layout import NO_BODY
from vocabx.model.load import load_model
from vocabx.model.weights import weights_folder
from vocabx.research.kazbyte.folder import Record, load_patcher, save_adapter
from vocabx.research.kazbyte.old_tokens import OldTokens
from vocabx.research.kazbyte.recipes import new_model, stage_a
from vocabx.research.kazbyte.stages.inputs import KNOWN, NEW, resumable, training_texts
from vocabx.stages.project import Project


def run(project: Project, variant: str) -> None:
    name, options, layout = project.params.model.name, project.params.bytes, project.layout
    base = load_model(weights_folder(name))
    model = new_model(load_patcher(layout.patcher, options, base.device), base, OldTokens(project.base), options)
    with resumable(project, "stage-a", layout.patcher, variant=variant) as checkpoint:
        with model.first_layers(0) if variant == NO_BODY else nullcontext():
            stage_a(model, training_texts(project, NEW), training_texts(project, KNOWN), options, checkpoint)
        with replacing_folder(layout.stage_a / variant) as folder:
            save_adapter(model, Record.of(name, options, attention=False), folder)
