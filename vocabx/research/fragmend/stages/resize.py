"""The resize stage, with FragMend's initialisers too."""

from vocabx.research.fragmend.items import read_hits
from vocabx.research.fragmend.rows import all_inits
from vocabx.stages.main import resize
from vocabx.stages.project import Project


def run(project: Project) -> None:
    resize.run(project, inits=all_inits(project.params.probe, read_hits(project.layout.probe)))
