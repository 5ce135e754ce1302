"""Whether pricing risk pays: four vocabularies that save as much, each distilled from a project's baseline.

It also tells how well each measure of risk finds the new tokens at which a student departs from the baseline, and how
like the model's own figure the one from counts ranks the candidates.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import typer
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from benchmarks.cells import flat_cut, print_table
from benchmarks.students import by_answer, student_places, varied
from benchmarks.trials import change
from vocabx.common.arrays import Floats, Ragged
from vocabx.config.layout import Layout
from vocabx.config.sections.protect import Protect
from vocabx.corpus.conversation import ANSWER
from vocabx.corpus.protection import find_protection
from vocabx.corpus.taught import Taught
from vocabx.evaluation.intervals import ratio_interval
from vocabx.stages.main.select import problem_of
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.origins import base_pieces
from vocabx.vocabulary.risk import doubt_bits, fork_bits
from vocabx.vocabulary.selection import choice
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.workload import workload
from vocabx.vocabulary.surprise import odds_of
from vocabx.vocabulary.text import ROLE

MAX_CAP = 1000
WEIGHTS = np.arange(20, -0.1, -0.25).tolist()
READING = {"protect.system": False, "select.write_only": False, "select.prune": False}  # as BPE does
OTHERS: dict[str, dict[str, object]] = {
    "BPE": {"select.method": "inplace-crossword"},
    "risk, sparing requests": {"estimate.reading": False},
}


def training_cut(problem: Problem) -> float:
    tokenizer = choice.choose(problem)
    usages = (choice.held_out_usage(problem, own, "train") for own in (tokenizer, problem.base.tokenizer))
    return flat_cut(choice.predict(problem, tokenizer, *usages))


def smallest_cap(problem: Problem, cut: float) -> int:
    """At which it cuts as much, or as much as it can."""
    caps = range(len(problem.base.missing_bytes) + 1, MAX_CAP + 1)
    cut = min(cut, training_cut(problem.choosing(new_tokens=MAX_CAP)))
    return caps[bisect_left(caps, cut, key=lambda cap: training_cut(problem.choosing(new_tokens=cap)))]


def largest_weight(problem: Problem, cut: float) -> float:
    """At which it cuts as much, or else 0."""
    found = bisect_left(WEIGHTS[:-1], cut, key=lambda weight: training_cut(problem.choosing(risk_weight=weight)))
    return float(WEIGHTS[found])


def likeness(problem: Problem) -> float:
    """The rank correlation, over the candidates of several words in answers, of their bits by counts and by model."""

    def hidden(own: Problem) -> Floats:
        work = workload(own, 0)
        parse, following = work.parse, np.append(0, np.cumsum(work.risks.following))
        macros = Ragged(parse.places, parse.first_place).owners
        bits = following[parse.places + parse.lengths[macros] - 1] - following[parse.places]
        written = (work.text.marks[parse.places] & ROLE == ANSWER) & (parse.lengths[macros] > 1)
        uses = pl.DataFrame({"macro": macros, "bits": bits}).filter(written)
        return uses.group_by("macro", maintain_order=True).mean()["bits"].to_numpy()

    return float(spearmanr(hidden(problem), hidden(replace(problem, choices=None))).statistic)


def foresight(project: Project, places: pl.DataFrame) -> dict[str, float]:
    """How often a use of a new token that departs has more of a measure than one that does not; 50 is chance."""
    choices = (taught := Taught(project.layout.taught)).choices[: taught.size("train")]
    ids, doubt = Ragged.of(choices["ids"]), doubt_bits(choices)
    measures = {"risk": doubt + fork_bits(ids), "doubt": doubt, "counts": np.log2(odds_of(ids.items))}
    measures["length"] = np.ones(len(doubt))
    uses, pieces = (
        places.filter(pl.col("pieces") > 1),
        base_pieces(project.base, Codec(project.layout.resized).tokenizer),
    )
    if uses["departs"].n_unique() < 2:
        return {}
    hidden = {}
    for token in set(uses["token"]):
        windows = np.lib.stride_tricks.sliding_window_view(ids.items, len(pieces[token]))
        inner = np.flatnonzero((windows == pieces[token]).all(axis=1))[:, None] + np.arange(1, len(pieces[token]))
        hidden[token] = [*(bits[inner].sum(axis=1).mean() for bits in measures.values()), -len(inner)]
    columns = np.array([hidden[token] for token in uses["token"]]).T
    named = zip((*measures, "rarity"), columns, strict=True)
    found = {name: 100 * roc_auc_score(uses["departs"], own) for name, own in named}
    return {"uses": len(uses), "tokens": len(hidden)} | found


def vocabularies(source: Layout) -> Iterator[tuple[str, Project]]:
    """All cut as much as the rules do. Risk has their cap too, since each new token takes some learning."""
    decisions = find_protection(Taught(source.taught).conversations("train"), Protect(decisions="auto")).decisions
    rules = {"select.risk_weight": 0.0, "protect.decisions": sorted(decisions), "protect.copies": True}
    with varied(source, READING | rules) as ruled, varied(source, READING | {"protect.copies": "values"}) as priced:
        cut, problem = training_cut(problem_of(ruled)), problem_of(priced)
        print(f"Counts rank the candidates as the model does with a correlation of {likeness(problem):.2f}.")
        weight = {"select.risk_weight": largest_weight(problem, cut)}
        yield "risk", change(priced, weight)
        yield "rules", ruled
    for name, settings in OTHERS.items():
        with varied(source, READING | {"protect.copies": "values"} | weight | settings) as own:
            yield name, change(own, {"select.new_tokens": smallest_cap(problem_of(own), cut)})


def main(project: Path, trained: int = 1000, scored: int = 250) -> None:
    """PROJECT has run its teach stage. The cut to match is that of strict protection under its cap."""
    rows, ranks, first = [], [], None
    for name, own in vocabularies(Layout(project)):
        answers, options = by_answer(places := student_places(own, trained, scored)), own.params.select
        first = answers if first is None else first
        ranks.append({"vocabulary": name} | foresight(own, places))
        row = {"vocabulary": name, "cap": options.new_tokens, "weight": f"{options.risk_weight:g}"}
        row["cut"] = training_cut(problem_of(own))
        row |= answers.select("read", "written", agreement=100 * (pl.col("departs") == 0)).mean().row(0, named=True)
        for measure in ("departs", "nats"):
            low, high = ratio_interval(*(table[measure].to_numpy().astype(float) for table in (answers, first)))
            row[measure] = f"{answers[measure].to_numpy().mean():.2f} ({low:.2f}–{high:.2f} times the first)"
        rows.append(row)
        print_table(pl.DataFrame(rows))
        print_table(pl.from_dicts(ranks))


if __name__ == "__main__":
    typer.run(main)
