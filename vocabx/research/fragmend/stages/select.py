"""The select stage, with FragMend's methods too."""

from vocabx.research.fragmend.selection import all_methods
from vocabx.stages.main import select
from vocabx.stages.project import Project
from vocabx.vocabulary.prediction import Prediction


def run(project: Project) -> Prediction:
    return select.run(project, methods=all_methods(project.layout.probe, required=project.params.select.method))
