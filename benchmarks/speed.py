"""How fast a vocabulary is built, beside a rival's script, and how fast it encodes, beside its base."""

import tempfile
import timeit
from pathlib import Path
from typing import Annotated, Any

import polars as pl
import typer
from tokenizers import Tokenizer

from benchmarks.cells import HEAD_SHARES, RIVAL_HELP, ask_rival, print_table
from benchmarks.logs import read_log
from benchmarks.scale import timed_build
from vocabx.tokenizer.base import load_tokenizer


def encoding_seconds(tokenizer: Tokenizer, texts: list[str]) -> float:
    return min(timeit.repeat(lambda: [tokenizer.encode_batch_fast([text]) for text in texts], number=1, repeat=3))


def slowdown_at_tenfold(tokenizer: Tokenizer, unit: str) -> float:
    """How many times longer ten times as much of a repeated text takes: about 10, if encoding is linear."""
    short_text = unit * (50_000 // len(unit))
    long_text = unit * (500_000 // len(unit))
    return encoding_seconds(tokenizer, [long_text]) / encoding_seconds(tokenizer, [short_text])


def encoding_figures(adapted: Tokenizer, base: Tokenizer, texts: list[str]) -> dict[str, float]:
    longest_token = max((adapted.decode([token_id]) for token_id in adapted.get_vocab().values()), key=len)
    units = ("a", " ", "\n", "1", "ab ", " of the", longest_token, longest_token[:-1])
    return {
        "encode, to the base's": encoding_seconds(adapted, texts) / encoding_seconds(base, texts),
        "10x repeats, worst": max(slowdown_at_tenfold(adapted, unit) for unit in units),
        "the base's worst": max(slowdown_at_tenfold(base, unit) for unit in units),
    }


def main(
    corpora: Path,
    tokenizers: Path,
    corpus: str = "medical",
    budget: int = 8000,
    rival: Annotated[Path | None, typer.Option(help=RIVAL_HELP)] = None,
) -> None:
    train = corpora / corpus / "train.jsonl.gz"
    test = corpora / corpus / "test.jsonl.gz"
    texts = []
    for conversation in read_log(test):
        texts += [turn.content for turn in conversation.context]
        texts.append(conversation.answer)
    rows = []
    for family in HEAD_SHARES:
        with tempfile.TemporaryDirectory() as scratch:
            build = timed_build(train, tokenizers / family, budget, Path(scratch), f"--test={test}")
            adapted = load_tokenizer(Path(scratch))
        row: dict[str, Any] = {"model": family, "build": build["seconds"]}
        if rival:
            row["rival"] = ask_rival(rival, corpora / corpus, tokenizers / family, budget)["bpe_seconds"]
            row["build, to the rival's"] = f"{row['build'] / row['rival']:.2f}"
        rows.append(row | encoding_figures(adapted, load_tokenizer(tokenizers / family), texts))
    print_table(pl.DataFrame(rows))


if __name__ == "__main__":
    typer.run(main)
