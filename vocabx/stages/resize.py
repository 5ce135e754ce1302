"""The tokenizer and the base model to a model whose rows match."""

from vocabx.files import replacing_folder
from vocabx.model.resize import write_resized
from vocabx.stages.project import Project


def run(project: Project) -> None:
    with replacing_folder(project.layout.resized) as folder:
        write_resized(project.params.model.name, project.layout.tokenizer, folder)
