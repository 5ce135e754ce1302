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
from vocabx.model.rows.start import Rows, Start

WINDOW = 2  # tokens on each side
WIDTH = 100
MIN_USES = 5  # a rarer kept token is no one's neighbour, and a rarer new one starts at its pieces' mean


def focus(start: Start) -> Rows:
    ids = np.fromiter(chain.from_iterable(start.read()), dtype=np.int64)
    common = np.bincount(ids, minlength=len(start.pieces)) >= MIN_USES
    kept = [number for number, own in enumerate(start.pieces) if len(own) == 1 and common[number]]
    rows = mean(start)
    if kept:
        vectors = _static_embeddings(ids, len(start.pieces))
        sources = [table[[start.pieces[number][0] for number in kept]].float() for table in start.tables]
        for some in torch.from_numpy(np.flatnonzero(common[start.new_ids])).split(1024):
            weights = sparsemax(vectors[torch.tensor(start.new_ids)[some]] @ vectors[kept].T)
            for own, source in zip(rows, sources, strict=True):
                own[some] = weights @ source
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
    places = np.append(before, after), np.append(after, before + size)
    pairs = coo_array((np.ones(len(places[0])), places), shape=(size, 2 * size))
    pairs.sum_duplicates()
    chance = pairs.sum(axis=1)[pairs.row] * pairs.sum(axis=0)[pairs.col] / pairs.sum()
    pairs.data = np.log(pairs.data / chance).clip(min=0)
    left, values, _ = randomized_svd(pairs.tocsr(), min(WIDTH, size), random_state=0)
    return torch.from_numpy(normalize(left * np.sqrt(values))).float()
