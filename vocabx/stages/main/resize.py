"""The tokenizer and the base model to a model whose rows match."""

from vocabx.common.files import replacing_folder
from vocabx.model.survey import read_survey
from vocabx.stages.project import Project
from vocabx.training.resized import write_resized


def run(project: Project) -> None:
    layout, conversations = project.layout, project.splits.conversations("train")
    with replacing_folder(layout.resized) as folder:
        sightings = read_survey(layout.probe)
        write_resized(project.base, layout.tokenizer, folder, project.params, conversations, sightings)
