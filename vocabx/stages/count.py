"""Candidates to exact tallies over the training set."""

from vocabx.files import replacing_folder
from vocabx.stages.project import Project
from vocabx.vocabulary.counting import write_counts
from vocabx.vocabulary.mining import Mined


def run(project: Project) -> None:
    with replacing_folder(project.layout.counts) as folder:
        write_counts(Mined(project.layout.candidates), folder)
