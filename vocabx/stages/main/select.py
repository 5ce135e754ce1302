"""Candidates, prices and a budget to a tokenizer and its predicted cost."""

from collections.abc import Mapping
from dataclasses import asdict

from vocabx.common.files import replacing, replacing_folder, write_json
from vocabx.corpus.excerpts import first_bytes
from vocabx.corpus.privacy import Screen
from vocabx.corpus.taught import Taught
from vocabx.stages.project import Project
from vocabx.tokenizer.edit import tokenizer_of
from vocabx.tokenizer.folder import write_tokenizer
from vocabx.tokenizer.promises import prove
from vocabx.vocabulary.candidates.count import Counts
from vocabx.vocabulary.candidates.estimate import Estimates
from vocabx.vocabulary.candidates.mine import Mined
from vocabx.vocabulary.cost import Tariff
from vocabx.vocabulary.prediction import Prediction, VocabularyReport
from vocabx.vocabulary.selection import attribution, choice
from vocabx.vocabulary.selection.methods import METHODS, Method
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.token_table import write_token_table

PROVEN_BYTES = 250_000  # of the training records, and of the held-out ones


def problem_of(project: Project) -> Problem:
    params = project.params
    records = project.learned
    estimates = Estimates(project.layout.estimates)
    return Problem(
        base=project.base,
        splits=records,
        mined=Mined(project.layout.candidates),
        counts=Counts(project.layout.counts),
        estimates=estimates,
        plan=estimates.plan,
        options=params.selection,
        tariff=Tariff.of(params, project.base),
        screen=Screen.of(params.protect),
        choices=records.choices if isinstance(records, Taught) else None,
        distills=params.distills,
    )


def run(project: Project, *, methods: Mapping[str, Method] = METHODS) -> Prediction:
    base = project.base
    layout = project.layout
    held_out_split = project.params.serve.split
    problem = problem_of(project)

    edit = choice.chosen_edit(problem, methods)
    tokenizer = tokenizer_of(base, edit)
    for split in ("train", held_out_split):
        prove(base, edit, tokenizer, first_bytes(problem.splits.conversations(split), PROVEN_BYTES))

    usage = choice.held_out_usage(problem, tokenizer, held_out_split)
    base_usage = choice.held_out_usage(problem, base.tokenizer, held_out_split)
    prediction = choice.predict(problem, tokenizer, usage, base_usage)
    savings = attribution.savings(problem, edit, tokenizer, usage)

    with replacing_folder(layout.tokenizer) as folder:
        write_tokenizer(base, tokenizer, folder, choice.reader_for(problem, tokenizer))
    with replacing(layout.new_tokens) as file:
        write_token_table(savings, file)
    report = VocabularyReport(
        **asdict(prediction),
        head_share=round(problem.tariff.head_share, 4),
        candidates=len(problem.mined.macros) + len(problem.mined.subwords),
        gains=problem.plan.gains,
        decisions=problem.mined.findings["decisions"],
        envelope=problem.mined.findings["envelope"],
        skipped_records=project.splits.size("skipped"),
        points=attribution.points(problem.tariff, savings, usage, base_usage),
    )
    write_json(layout.vocabulary, report)
    return prediction
