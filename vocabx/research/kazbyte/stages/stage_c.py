"""Stage C: fine-tune on a task if there is one, and write the finished adapter."""

from vocabx.common.files import replacing_folder
from vocabx.model.load import load_model
from vocabx.model.weights import weights_folder
from vocabx.research.kazbyte.folder import load_adapter, save_adapter
from vocabx.research.kazbyte.stages.inputs import TASK, resumable, training_texts
from vocabx.research.kazbyte.training import stage_c
from vocabx.stages.project import Project


def run(project: Project) -> None:
    params = project.params
    previous_stage = project.layout.stage_b
    model = load_adapter(previous_stage, load_model(weights_folder(params.model.name)))
    with resumable(project, "stage-c", *previous_stage.iterdir()) as checkpoint:
        if params.bytes.task_corpus:
            stage_c(model, training_texts(project, TASK), params.bytes, checkpoint)
        with replacing_folder(project.layout.byte_adapter) as folder:
            save_adapter(model, params.model.name, folder, with_attention=True)
