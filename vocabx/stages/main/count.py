"""Candidates to exact tallies over the training set, or the teacher's pieces to counts of their contexts."""

import polars as pl

from vocabx.common.files import replacing_folder
from vocabx.distill.runs import PIECES_FILE, count_contexts
from vocabx.stages.project import Project
from vocabx.vocabulary.candidates.count import write_counts
from vocabx.vocabulary.candidates.mine import Mined


def run(project: Project) -> None:
    with replacing_folder(project.layout.counts) as folder:
        if project.params.selects_on_ids:
            pieces = pl.read_parquet(project.layout.candidates / PIECES_FILE)
            count_contexts(pieces).write_parquet(folder / PIECES_FILE)
        else:
            write_counts(Mined(project.layout.candidates), folder)
