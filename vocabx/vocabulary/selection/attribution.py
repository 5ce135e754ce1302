"""Tell where a predicted saving comes from."""

import numpy as np
import polars as pl
from tokenizers import Tokenizer

from vocabx.corpus.conversation import ROLE_NAMES
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import Edit, Origin
from vocabx.tokenizer.origins import base_pieces
from vocabx.tokenizer.usage import Usage
from vocabx.vocabulary.cost import CostModel


def savings(base: Base, cost_model: CostModel, edit: Edit, tokenizer: Tokenizer, usage: Usage) -> pl.DataFrame:
    """Each new token, with the price that it saves a held-out request, largest first."""
    new_ids = [token_id for token_id, token in enumerate(edit.tokens) if token not in base.ids]
    new_tokens = [edit.tokens[token_id] for token_id in new_ids]
    pieces = base_pieces(base, tokenizer)
    num_pieces = np.array([len(pieces[token_id]) for token_id in new_ids], dtype=np.int64)
    uses_per_request = usage.by_role[new_ids] / usage.requests
    saved = uses_per_request @ cost_model.by_role(base.rows) * (num_pieces - 1)
    origins = [edit.origins.get(token, Origin()) for token in new_tokens]
    columns = {
        "id": pl.Series(new_ids, dtype=pl.Int64),
        "text": pl.Series([base.family.text_of(token) for token in new_tokens], dtype=pl.String),
        "base_tokens": num_pieces,
        "uses": uses_per_request.sum(axis=1).round(4),
        "saving": saved.round(4),
        "layer": pl.Series([origin.layer for origin in origins], dtype=pl.String),
        "miner": pl.Series([origin.miner for origin in origins], dtype=pl.String),
        "records": pl.Series([origin.records for origin in origins], dtype=pl.Int64),
    }
    return pl.DataFrame(columns).sort("saving", "id", descending=[True, False])


def points(
    cost_model: CostModel, savings: pl.DataFrame, usage: Usage, base_usage: Usage
) -> dict[str, dict[str, float]]:
    """The predicted cut in points: by `role` or by `layer`, each with `pruning`; and the macros' part by `miner`."""
    base_rows = cost_model.base_rows
    vocab_size = len(usage.records)
    tokens = usage.per_request
    saved_by_role = (base_usage.per_request - tokens) * cost_model.by_role(base_rows)
    saved_by_head = cost_model.request(tokens, base_rows) - cost_model.request(tokens, vocab_size)
    saved_by_resplitting = saved_by_role.sum() - savings["saving"].sum()
    breakdowns = {
        "role": dict(zip(ROLE_NAMES, saved_by_role, strict=True)) | {"size of the head": saved_by_head},
        "layer": _total_by(savings, "layer"),
        "miner": _total_by(savings, "miner"),
        "pruning": {"size of the head": saved_by_head, "text split anew": saved_by_resplitting},
    }
    one_point = cost_model.request(base_usage.per_request, base_rows) / 100
    return {
        kind: {name: round(float(saved) / one_point, 2) for name, saved in breakdown.items()}
        for kind, breakdown in breakdowns.items()
    }


def _total_by(savings: pl.DataFrame, column: str) -> dict[str, float]:
    totals = savings.drop_nulls(column).group_by(column).agg(pl.sum("saving"))
    return dict(totals.sort("saving", column, descending=True).iter_rows())
