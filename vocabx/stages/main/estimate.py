"""Tallies and a sample to each candidate's own share of its saving."""

from vocabx.common.files import replacing_folder
from vocabx.stages.project import Project
from vocabx.vocabulary.candidates.count import Counts
from vocabx.vocabulary.candidates.estimate import write_estimates
from vocabx.vocabulary.candidates.mine import Mined


def run(project: Project) -> None:
    params, layout = project.params, project.layout
    inputs = project.learned, Mined(layout.candidates), Counts(layout.counts)
    with replacing_folder(layout.estimates) as folder:
        write_estimates(*inputs, params.estimate, params.select.min_records, folder)
