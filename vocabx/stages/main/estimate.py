"""Tallies and a sample to each candidate's share of its saving, or counts of contexts to each piece's risk."""

import polars as pl

from vocabx.common.files import replacing_folder
from vocabx.distill.runs import PIECES_FILE, estimate_risk
from vocabx.stages.project import Project
from vocabx.vocabulary.candidates.count import Counts
from vocabx.vocabulary.candidates.estimate import write_estimates
from vocabx.vocabulary.candidates.mine import Mined


def run(project: Project) -> None:
    params = project.params
    layout = project.layout
    pieces_file = layout.counts / PIECES_FILE
    with replacing_folder(layout.estimates) as folder:
        if pieces_file.is_file():
            estimate_risk(pl.read_parquet(pieces_file)).write_parquet(folder / PIECES_FILE)
        else:
            mined = Mined(layout.candidates)
            counts = Counts(layout.counts)
            write_estimates(project.learned, mined, counts, params.estimate, params.select.min_records, folder)
