"""Candidates to exact tallies over the training set."""

from vocabx.common.files import replacing_folder
from vocabx.stages.project import Project
from vocabx.vocabulary.candidates.count import write_counts
from vocabx.vocabulary.candidates.mine import Mined


def run(project: Project) -> None:
    with replacing_folder(project.layout.counts) as folder:
        write_counts(Mined(project.layout.candidates), folder)
