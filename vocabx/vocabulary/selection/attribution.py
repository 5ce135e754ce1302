"""Tell where a predicted saving comes from."""

import numpy as np
import polars as pl
from tokenizers import Tokenizer

from vocabx.corpus.conversation import ROLE_NAMES
from vocabx.tokenizer.edit import Edit, Origin
from vocabx.tokenizer.origins import base_pieces
from vocabx.tokenizer.usage import Usage
from vocabx.vocabulary.cost import Tariff
from vocabx.vocabulary.selection.problem import Problem


def savings(problem: Problem, edit: Edit, tokenizer: Tokenizer, usage: Usage) -> pl.DataFrame:
    """Each new token, with the price that it saves a held-out request, largest first."""
    ids = [number for number, token in enumerate(edit.tokens) if token not in problem.base.ids]
    pieces = base_pieces(problem.base, tokenizer)
    replaced = np.array([len(pieces[number]) for number in ids], dtype=np.int64)
    uses = usage.by_role[ids] / usage.requests
    origins = [edit.origins.get(edit.tokens[number], Origin()) for number in ids]
    columns = {
        "id": pl.Series(ids, dtype=pl.Int64),
        "text": pl.Series([problem.base.family.text_of(edit.tokens[number]) for number in ids], dtype=pl.String),
        "base_tokens": replaced,
        "uses": uses.sum(axis=1).round(4),
        "saving": (uses @ problem.tariff.by_role(problem.base.rows) * (replaced - 1)).round(4),
        "layer": pl.Series([origin.layer for origin in origins], dtype=pl.String),
        "miner": pl.Series([origin.miner for origin in origins], dtype=pl.String),
        "records": pl.Series([origin.records for origin in origins], dtype=pl.Int64),
    }
    return pl.DataFrame(columns).sort("saving", "id", descending=[True, False])


def points(tariff: Tariff, savings: pl.DataFrame, usage: Usage, base_usage: Usage) -> dict[str, dict[str, float]]:
    """The predicted cut in points: by `role` or by `layer`, each with `pruning`; and the macros' part by `miner`."""
    rows, tokens = tariff.base_rows, usage.per_request
    point = tariff.request(base_usage.per_request, rows) / 100
    by_role = (base_usage.per_request - tokens) * tariff.by_role(rows)
    head = tariff.request(tokens, rows) - tariff.request(tokens, len(usage.records))

    def by(column: str) -> dict[str, float]:
        summed = savings.drop_nulls(column).group_by(column).agg(pl.sum("saving"))
        return dict(summed.sort("saving", column, descending=True).iter_rows())

    parts = {
        "role": dict(zip(ROLE_NAMES, by_role, strict=True)) | {"size of the head": head},
        "layer": by("layer"),
        "miner": by("miner"),
        "pruning": {"size of the head": head, "text split anew": by_role.sum() - savings["saving"].sum()},
    }
    return {kind: {name: round(float(value) / point, 2) for name, value in own.items()} for kind, own in parts.items()}
