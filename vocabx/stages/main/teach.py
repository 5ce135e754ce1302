"""The baseline's own answers to the training requests, or its reading of plain text. Empty if learning from labels."""

from vocabx.common.files import replacing_folder
from vocabx.stages.project import Project


def run(project: Project) -> None:
    if project.params.distills:
        from vocabx.distill.teach import teach  # slow to import

        teach(project.params, project.layout)
    else:
        with replacing_folder(project.layout.taught):
            pass
