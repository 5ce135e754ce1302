"""How fast a vocabulary is built, beside a rival's script, and how fast it encodes, beside its base."""

import tempfile
import timeit
from pathlib import Path
from typing import Annotated, Any

import polars as pl
import typer
from tokenizers import Tokenizer

from benchmarks.cells import HEAD_SHARES, RIVAL_HELP, ask_rival, print_table, read_log
from benchmarks.scale import timed_build
from vocabx.tokenizer.base import load_tokenizer


def seconds(tokenizer: Tokenizer, texts: list[str]) -> float:
    return min(timeit.repeat(lambda: [tokenizer.encode_batch_fast([text]) for text in texts], number=1, repeat=3))


def growth(tokenizer: Tokenizer, unit: str) -> float:
    """How many times longer ten times as much of a repeated text takes."""
    short, long = (seconds(tokenizer, [unit * (size // len(unit))]) for size in (50_000, 500_000))
    return long / short


def main(
    corpora: Path,
    tokenizers: Path,
    corpus: str = "medical",
    budget: int = 8000,
    rival: Annotated[Path | None, typer.Option(help=RIVAL_HELP)] = None,
) -> None:
    train, test = (corpora / corpus / f"{split}.jsonl.gz" for split in ("train", "test"))
    texts = [text for context, answer in read_log(test) for text in (*(turn.content for turn in context), answer)]
    rows = []
    for family in HEAD_SHARES:
        with tempfile.TemporaryDirectory() as scratch:
            build = timed_build(train, tokenizers / family, budget, Path(scratch), f"--test={test}")
            row: dict[str, Any] = {"model": family, "build": build["seconds"]}
            adapted, base = load_tokenizer(Path(scratch)), load_tokenizer(tokenizers / family)
        if rival:
            row["rival"] = ask_rival(rival, corpora / corpus, tokenizers / family, budget)["bpe_seconds"]
            row["build, to the rival's"] = f"{row['build'] / row['rival']:.2f}"
        longest = max((adapted.decode([number]) for number in adapted.get_vocab().values()), key=len)
        units = ("a", " ", "\n", "1", "ab ", " of the", longest, longest[:-1])
        row["encode, to the base's"] = seconds(adapted, texts) / seconds(base, texts)
        row["10x repeats, worst"] = max(growth(adapted, unit) for unit in units)
        row["the base's worst"] = max(growth(base, unit) for unit in units)
        rows.append(row)
    print_table(pl.DataFrame(rows))


if __name__ == "__main__":
    typer.run(main)
