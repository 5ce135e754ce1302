"""new_tokens.csv. A spreadsheet would run a cell that opens as a formula does, so such a token has a ' before it."""

import csv
import re
import sys
from pathlib import Path

import polars as pl

FORMULA_START = r"'*(?:\s*=|[-+@\t\r])"


def write_token_table(tokens: pl.DataFrame, path: Path) -> None:
    escaped_text = pl.col("text").str.replace(f"^({FORMULA_START})", "'${1}")
    tokens.with_columns(escaped_text).write_csv(path)


def read_token_table(path: Path) -> list[dict[str, str]]:
    csv.field_size_limit(sys.maxsize)
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        row["text"] = re.sub(f"^'(?={FORMULA_START})", "", row["text"])
    return rows
