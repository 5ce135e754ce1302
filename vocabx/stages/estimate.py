"""Tallies and a sample to each candidate's own share of its saving."""

from vocabx.files import replacing_folder
from vocabx.stages.project import Project
from vocabx.vocabulary.counting import Counts
from vocabx.vocabulary.estimating import write_estimates
from vocabx.vocabulary.mining import Mined


def run(project: Project) -> None:
    params, layout = project.params, project.layout
    inputs = Mined(layout.candidates), Counts(layout.counts)
    with replacing_folder(layout.estimates) as folder:
        write_estimates(*inputs, params.estimate, params.select.min_records, project.splits.size("train"), folder)
