"""What the vocabulary benchmarks share: the settings, one corpus under one tokenizer, and a Markdown table."""

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl
from tokenizers import Tokenizer

from vocabx import Prediction
from vocabx.stages.main.select import problem_of
from vocabx.stages.scratch import counted
from vocabx.tokenizer.usage import Usage
from vocabx.vocabulary.cost import percent_reduction
from vocabx.vocabulary.selection import choice
from vocabx.vocabulary.selection.problem import Problem

CORPORA = ["essay-scores", "contracts", "medical", "science", "news", "python", "kazakh"]
HEAD_SHARES = {"qwen3": 0.10, "llama3_1": 0.07, "gemma3": 0.17}  # any other tokenizer's comes from its config
ANSWER_PRICE = 7.4  # in read tokens
# The terms of the reference methods.
UNPROTECTED = {
    "protect.decisions": [],
    "protect.copies": False,
    "select.min_records": 3,
    "select.prune": False,
    "estimate.risk_weight": 0.0,
    "estimate.recurrence": False,
}
RIVAL_HELP = (
    "An independent script that takes --base, --train, --test, --new and --adapted, and prints JSON with "
    "bpe_seconds, bpe_cost_cut and adapted_cost_cut."
)


@dataclass
class Cell:
    """One corpus under one base tokenizer."""

    problem: Problem

    @cached_property
    def base_usage(self) -> Usage:
        return choice.held_out_usage(self.problem, self.problem.base.tokenizer, "test")

    def score(self, tokenizer: Tokenizer) -> Prediction:
        usage = choice.held_out_usage(self.problem, tokenizer, "test")
        return choice.predict(self.problem.base, self.problem.cost_model, tokenizer, usage, self.base_usage)


@contextmanager
def unprotected_cell(
    corpus: Path, tokenizer: Path, settings: Mapping[str, object], split_seed: int | None = None
) -> Iterator[Cell]:
    """With `split_seed`, the held-out records are a tenth of the training file, and the test file is not read."""
    settings = {
        **UNPROTECTED,
        "prices.head_share": HEAD_SHARES.get(tokenizer.name),
        "sample.seed": split_seed or 0,
        **settings,
    }
    test = corpus / "test.jsonl.gz" if split_seed is None else None
    with counted(corpus / "train.jsonl.gz", tokenizer, test, settings) as project:
        yield Cell(problem_of(project))


def ask_rival(script: Path, corpus: Path, tokenizer: Path, budget: int, *options: str) -> dict[str, float]:
    splits = [f"--{split}={corpus / split}.jsonl.gz" for split in ("train", "test")]
    command = [sys.executable, str(script), f"--base={tokenizer}", f"--new={budget}", *splits, *options]
    return dict(json.loads(subprocess.check_output(command)))


def flat_cut(prediction: Prediction) -> float:
    """The cost cut at ANSWER_PRICE, whatever the size of the head."""
    cost = prediction.prompt_tokens + ANSWER_PRICE * prediction.answer_tokens
    base_cost = prediction.base_prompt_tokens + ANSWER_PRICE * prediction.base_answer_tokens
    return percent_reduction(cost, base_cost)


def print_table(table: pl.DataFrame) -> None:
    rows = [[f"{value:.1f}" if isinstance(value, float) else str(value) for value in row] for row in table.rows()]
    for row in (table.columns, ["---"] * table.width, *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)
