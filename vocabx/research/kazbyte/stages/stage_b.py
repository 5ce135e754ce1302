"""Stage B: train the body's attention on the new language, with the adapter frozen."""

from vocabx.common.files import replacing_folder
from vocabx.config.layout import BODY
from vocabx.model.load import load_model
from vocabx.model.weights import weights_folder
from vocabx.research.kazbyte.folder import Record, load_adapter, save_adapter
from vocabx.research.kazbyte.recipes import stage_b
from vocabx.research.kazbyte.stages.inputs import NEW, resumable, training_texts
from vocabx.stages.project import Project


def run(project: Project) -> None:
    params, start = project.params, project.layout.stage_a / BODY
    model = load_adapter(start, load_model(weights_folder(params.model.name)))
    with resumable(project, "stage-b", *start.iterdir()) as checkpoint:
        stage_b(model, training_texts(project, NEW), params.bytes, checkpoint)
        with replacing_folder(project.layout.stage_b) as folder:
            save_adapter(model, Record.of(params.model.name, params.bytes, attention=True), folder)
