"""The hidden states that a model has at the last token of short sequences."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from vocabx.model.load import mixed_precision

BATCH_SIZE = 128


def last_token_states(
    model: PreTrainedModel,
    start_id: int,
    sequences: Sequence[Sequence[int]],
    depth: int | None = None,
    batch_size: int = BATCH_SIZE,
) -> Iterator[torch.Tensor]:
    """Batches of shape (sequence, layer, hidden size), for the first `depth` layers or for all.

    `start_id` goes before each sequence: states at position 0 are huge, and alike for all tokens.
    """
    for first in range(0, len(sequences), batch_size):
        batch = sequences[first : first + batch_size]
        input_ids = pad_sequence([torch.tensor([start_id, *ids]) for ids in batch], batch_first=True)
        with torch.no_grad(), mixed_precision(model.device), _stopping_after(model, depth):
            output = model.get_decoder()(input_ids.to(model.device), output_hidden_states=True, use_cache=False)
        rows = torch.arange(len(batch))
        last_positions = torch.tensor([len(ids) for ids in batch])
        layer_outputs = output.hidden_states[1:][:depth]
        yield torch.stack([states[rows, last_positions] for states in layer_outputs], dim=1)


def embedding_scale(model: PreTrainedModel) -> float:
    """What the model multiplies an embedding row by as it reads it. Gemma does."""
    return float(getattr(model.get_input_embeddings(), "embed_scale", 1))


@contextmanager
def _stopping_after(model: PreTrainedModel, depth: int | None) -> Iterator[None]:
    """A decoder runs as many layers as its config names. One more than `depth`, as the last state comes normalised."""
    config = model.get_decoder().config
    num_layers = config.num_hidden_layers
    if depth is not None:
        config.num_hidden_layers = min(num_layers, depth + 1)
    try:
        yield
    finally:
        config.num_hidden_layers = num_layers
