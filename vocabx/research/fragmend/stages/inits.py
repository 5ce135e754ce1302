"""The study of initialisers, with FragMend's too."""

from vocabx.research.fragmend.rows import all_inits
from vocabx.stages.project import Project
from vocabx.stages.studies import inits


def run(project: Project) -> None:
    inits.run(project, inits=all_inits(project.params.probe))
