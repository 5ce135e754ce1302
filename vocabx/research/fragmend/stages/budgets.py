"""The budgets stage, with FragMend's methods too."""

from vocabx.research.fragmend.selection import all_methods
from vocabx.stages.main import budgets
from vocabx.stages.project import Project


def run(project: Project) -> None:
    budgets.run(project, methods=all_methods(project.layout.probe, required=project.params.select.method))
