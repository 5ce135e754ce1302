"""Candidates to exact tallies over the training set, or the teacher's pieces to counts of their contexts."""

import polars as pl

from vocabx.common.files import replacing_folder
from vocabx.distill.runs import PIECES_FILE, count_contexts
from vocabx.stages.project import Project
from vocabx.vocabulary.candidates.count import write_counts
from vocabx.vocabulary.candidates.mine import Mined


def run(project: Project) -> None:
    pieces_file = project.layout.candidates / PIECES_FILE
    with replacing_folder(project.layout.counts) as folder:
        if pieces_file.is_file():
            count_contexts(pl.read_parquet(pieces_file)).write_parquet(folder / PIECES_FILE)
        else:
            write_counts(Mined(project.layout.candidates), folder)
