"""Turn hidden states into rows of the embedding and of the head, by an orthogonal map for each layer.

Each map is the Procrustes fit from existing tokens' states to their rows.
"""

from typing import NamedTuple

import torch
from transformers import PreTrainedModel

from vocabx.model.hidden_states import BATCH_SIZE, last_token_states
from vocabx.model.load import token_tables

FITTED_TOKENS = 8192


class TableMap(NamedTuple):
    rotations: torch.Tensor  # (layer, hidden size, hidden size)
    row_size: float  # the mean root mean square of the table's rows

    def apply(self, states: torch.Tensor) -> torch.Tensor:
        """`states` and the result are of shape (batch, layer, hidden size)."""
        return self.row_size * torch.einsum("bld,lde->ble", rms_normalised(states), self.rotations)


class RowMaps(NamedTuple):
    input: TableMap
    output: TableMap


def rms_normalised(vectors: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.rms_norm(vectors.float(), vectors.shape[-1:], eps=1e-12)


def procrustes(covariance: torch.Tensor) -> torch.Tensor:
    """The orthogonal matrix that takes some states nearest to their rows, from `states.T @ rows`."""
    left, _, right = torch.linalg.svd(covariance)
    return torch.as_tensor(left @ right)


def fit_row_maps(model: PreTrainedModel, start_id: int, vocab_size: int, depth: int | None) -> RowMaps:
    tables = token_tables(model)  # just one, if the model is tied
    num_tokens = min(vocab_size, len(tables[0]))
    tokens = torch.randperm(num_tokens, generator=torch.Generator().manual_seed(0))[:FITTED_TOKENS]
    state_batches = last_token_states(model, start_id, tokens[:, None].tolist(), depth)

    covariances = torch.zeros((), device=model.device)  # becomes (table, layer, hidden size, hidden size)
    for batch, states in zip(tokens.split(BATCH_SIZE), state_batches, strict=True):
        rows = rms_normalised(torch.stack([table[batch] for table in tables]))
        covariances = torch.einsum("bld,tbe->tlde", rms_normalised(states), rows).add_(covariances)

    maps = []
    for table, layer_covariances in zip(tables, covariances, strict=True):
        rotations = torch.stack([procrustes(covariance) for covariance in layer_covariances])
        row_size = table[tokens].float().square().mean(1).sqrt().mean()
        maps.append(TableMap(rotations, float(row_size)))
    return RowMaps(input=maps[0], output=maps[-1])
