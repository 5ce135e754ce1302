"""Tallies and a sample to each candidate's own share of its saving."""

from vocabx.common.files import replacing_folder
from vocabx.stages.project import Project
from vocabx.vocabulary.candidates.count import Counts
from vocabx.vocabulary.candidates.estimate import write_estimates
from vocabx.vocabulary.candidates.mine import Mined


def run(project: Project) -> None:
    params = project.params
    mined = Mined(project.layout.candidates)
    counts = Counts(project.layout.counts)
    with replacing_folder(project.layout.estimates) as folder:
        write_estimates(project.learned, mined, counts, params.estimate, params.select.min_records, folder)
