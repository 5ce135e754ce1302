"""Candidates, prices and a budget to a tokenizer and its predicted cost."""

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
from vocabx.vocabulary.lexicon import probed_items
from vocabx.vocabulary.prediction import Prediction, VocabularyReport
from vocabx.vocabulary.selection import attribution, choice
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.token_table import write_token_table

PROVEN_BYTES = 250_000  # of the training records, and of the held-out ones


def problem_of(project: Project) -> Problem:
    params, layout, base = project.params, project.layout, project.base
    learned, estimates = project.learned, Estimates(layout.estimates)
    inputs = learned, Mined(layout.candidates), Counts(layout.counts), estimates, estimates.plan
    tariff, screen = Tariff.of(params, base), Screen.of(params.protect)
    choices = learned.choices if isinstance(learned, Taught) else None
    probed = probed_items(layout.probe)
    return Problem(base, *inputs, params.selection, tariff, screen, probed, choices, params.distills)


def run(project: Project) -> Prediction:
    problem, layout, base, split = problem_of(project), project.layout, project.base, project.params.serve.split
    edit = choice.chosen_edit(problem)
    tokenizer = tokenizer_of(base, edit)
    for own in "train", split:
        prove(base, edit, tokenizer, first_bytes(problem.splits.conversations(own), PROVEN_BYTES))
    usage, base_usage = (choice.held_out_usage(problem, t, split) for t in (tokenizer, base.tokenizer))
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
