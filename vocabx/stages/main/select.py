"""Candidates, prices and a budget to a tokenizer and its predicted cost."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import NamedTuple

import polars as pl
from tokenizers import Tokenizer

from vocabx.common.files import read_json, replacing, replacing_folder, write_json
from vocabx.corpus.excerpts import first_bytes
from vocabx.corpus.privacy import Screen
from vocabx.corpus.taught import TeacherDataset
from vocabx.distill.runs import PIECES_FILE
from vocabx.distill.vocabulary import MacroChooser
from vocabx.stages.project import Project
from vocabx.tokenizer.edit import Edit, reader_of, tokenizer_of
from vocabx.tokenizer.folder import write_tokenizer
from vocabx.tokenizer.promises import prove
from vocabx.tokenizer.usage import Usage, measure_usage
from vocabx.vocabulary.candidates.count import Counts
from vocabx.vocabulary.candidates.estimate import Estimates
from vocabx.vocabulary.candidates.mine import FINDINGS_FILE, Mined
from vocabx.vocabulary.cost import CostModel
from vocabx.vocabulary.prediction import Prediction, VocabularyReport
from vocabx.vocabulary.selection import attribution, choice
from vocabx.vocabulary.selection.methods import METHODS, Method
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.token_table import write_token_table

PROVEN_BYTES = 250_000  # of the training records, and of the held-out ones


class Search(NamedTuple):
    edit: Callable[[int], Edit]  # the vocabulary under a cap on new tokens
    candidates: int
    gains: str


def search_of(project: Project, methods: Mapping[str, Method] = METHODS) -> Search:
    params, layout = project.params, project.layout
    if params.selects_on_ids:
        pieces = pl.read_parquet(layout.estimates / PIECES_FILE)
        findings = read_json(layout.candidates / FINDINGS_FILE)
        cost_model = CostModel.of(params, project.base)
        chooser = MacroChooser(project.base, TeacherDataset(layout.taught), pieces, findings, params.select, cost_model)
        return Search(chooser.edit, candidates=len(chooser.runs.uses), gains="exact")
    problem = problem_of(project)
    return Search(
        edit=lambda cap: choice.chosen_edit(problem.choosing(new_tokens=cap), methods),
        candidates=len(problem.mined.macros) + len(problem.mined.subwords),
        gains=problem.plan.gains,
    )


def problem_of(project: Project) -> Problem:
    """For the search on text."""
    params = project.params
    estimates = Estimates(project.layout.estimates)
    return Problem(
        base=project.base,
        splits=project.learned,
        mined=Mined(project.layout.candidates),
        counts=Counts(project.layout.counts),
        estimates=estimates,
        plan=estimates.plan,
        options=params.selection,
        cost_model=CostModel.of(params, project.base),
        screen=Screen.of(params.protect),
        distills=params.distills,
    )


def reader_for(project: Project, tokenizer: Tokenizer) -> Tokenizer | None:
    """The tokenizer that splits the prompts, if that is another."""
    return reader_of(project.base, tokenizer) if project.params.macros_are_write_only else None


def held_out_usage(project: Project, tokenizer: Tokenizer, reader: Tokenizer | None = None) -> Usage:
    return measure_usage(tokenizer, project.base.chat, project.learned.records(project.params.serve.split), reader)


def run(project: Project, *, methods: Mapping[str, Method] = METHODS) -> Prediction:
    base = project.base
    layout = project.layout
    cost_model = CostModel.of(project.params, base)

    search = search_of(project, methods)
    edit = search.edit(project.params.select.new_tokens)
    tokenizer = tokenizer_of(base, edit)
    reader = reader_for(project, tokenizer)
    for split in ("train", project.params.serve.split):
        prove(base, edit, tokenizer, first_bytes(project.learned.conversations(split), PROVEN_BYTES))

    usage = held_out_usage(project, tokenizer, reader)
    base_usage = held_out_usage(project, base.tokenizer)
    prediction = choice.predict(base, cost_model, tokenizer, usage, base_usage)
    savings = attribution.savings(base, cost_model, edit, tokenizer, usage)

    with replacing_folder(layout.tokenizer) as folder:
        write_tokenizer(base, tokenizer, folder, reader)
    with replacing(layout.new_tokens) as file:
        write_token_table(savings, file)
    findings = read_json(layout.candidates / FINDINGS_FILE)
    report = VocabularyReport(
        **asdict(prediction),
        head_share=round(cost_model.head_share, 4),
        candidates=search.candidates,
        gains=search.gains,
        decisions=findings["decisions"],
        envelope=findings["envelope"],
        skipped_records=project.splits.size("skipped"),
        points=attribution.points(cost_model, savings, usage, base_usage),
    )
    write_json(layout.vocabulary, report)
    return prediction
