"""FOCUS (Dobler and de Melo 2023): mix the rows of the kept tokens that the corpus uses as it uses the new one.

The static embeddings are a truncated SVD of the tokens' positive pointwise mutual information, not fastText's.
"""

from itertools import chain

import numpy as np
import torch
from scipy.sparse import coo_array
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from vocabx.model.rows.mixtures import mean
from vocabx.model.rows.start import InitContext, Rows

WINDOW = 2  # tokens on each side
WIDTH = 100
MIN_USES = 5  # a rarer kept token is no one's neighbour, and a rarer new one starts at its pieces' mean


def focus(context: InitContext) -> Rows:
    ids = np.fromiter(chain.from_iterable(context.training_ids()), dtype=np.int64)
    is_common = np.bincount(ids, minlength=len(context.pieces)) >= MIN_USES
    kept_ids = [token for token, pieces in enumerate(context.pieces) if len(pieces) == 1 and is_common[token]]
    rows = mean(context)
    if not kept_ids:
        return rows
    vectors = _static_embeddings(ids, len(context.pieces))
    base_ids = [context.pieces[token][0] for token in kept_ids]
    kept_rows = [table[base_ids].float() for table in context.base_rows]
    new_ids = torch.tensor(context.new_ids)
    for batch in torch.from_numpy(np.flatnonzero(is_common[context.new_ids])).split(1024):
        weights = sparsemax(vectors[new_ids[batch]] @ vectors[kept_ids].T)
        for table, sources in zip(rows, kept_rows, strict=True):
            table[batch] = weights @ sources
    return rows


def sparsemax(scores: torch.Tensor) -> torch.Tensor:
    """The distribution nearest to each row (Martins and Astudillo 2016)."""
    ranked = scores.sort(dim=1, descending=True).values
    levels = (ranked.cumsum(1) - 1) / torch.arange(1, scores.shape[1] + 1)
    return (scores - levels.amax(1, keepdim=True)).clamp(min=0)


def _static_embeddings(ids: np.ndarray, size: int) -> torch.Tensor:
    before = np.concatenate([ids[:-gap] for gap in range(1, WINDOW + 1)])
    after = np.concatenate([ids[gap:] for gap in range(1, WINDOW + 1)])
    # A neighbour on the left and the same one on the right are different contexts.
    coordinates = np.append(before, after), np.append(after, before + size)
    pairs = coo_array((np.ones(len(coordinates[0])), coordinates), shape=(size, 2 * size))
    pairs.sum_duplicates()
    expected = pairs.sum(axis=1)[pairs.row] * pairs.sum(axis=0)[pairs.col] / pairs.sum()
    pairs.data = np.log(pairs.data / expected).clip(min=0)
    left, values, _ = randomized_svd(pairs.tocsr(), min(WIDTH, size), random_state=0)
    return torch.from_numpy(normalize(left * np.sqrt(values))).float()
