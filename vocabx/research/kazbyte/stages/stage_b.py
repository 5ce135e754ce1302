"""Stage B: train the body's attention on the new language, with the adapter frozen."""

from vocabx.common.files import replacing_folder
from vocabx.config.layout import BODY
from vocabx.model.load import load_model
from vocabx.model.weights import weights_folder
from vocabx.research.kazbyte.folder import load_adapter, save_adapter
from vocabx.research.kazbyte.stages.inputs import NEW, resumable, training_texts
from vocabx.research.kazbyte.training import stage_b
from vocabx.stages.project import Project


def run(project: Project) -> None:
    params = project.params
    previous_stage = project.layout.stage_a / BODY
    model = load_adapter(previous_stage, load_model(weights_folder(params.model.name)))
    with resumable(project, "stage-b", *previous_stage.iterdir()) as checkpoint:
        stage_b(model, training_texts(project, NEW), params.bytes, checkpoint)
        with replacing_folder(project.layout.stage_b) as folder:
            save_adapter(model, params.model.name, folder, with_attention=True)
