"""The loss of a packed row's answers."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import PreTrainedModel

from vocabx.common.errors import VocabxError
from vocabx.model.load import mask_for, mixed_precision
from vocabx.training.packing import Example, Row

CPU_CHUNK, GPU_CHUNK = 2**19, 2**26  # logits at a time; on a CPU, few enough to stay in its cache


def answer_logits(model: PreTrainedModel, row: Row) -> torch.Tensor:
    """Computed at the places that predict an answer token, and nowhere else."""
    device = model.device
    with mixed_precision(device):
        logits: torch.Tensor = model(
            row.ids.to(device),
            position_ids=row.positions.to(device),
            attention_mask=mask_for(model, row.visible),
            logits_to_keep=row.predicting.to(device),
            use_cache=False,
        ).logits
    return logits.squeeze(0)


def token_losses(model: PreTrainedModel, row: Row) -> torch.Tensor:
    """In nats, for each answer token."""
    return cross_entropy(answer_logits(model, row), row.targets.to(model.device))


def cross_entropy(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """As torch's without a reduction, but the logits are never all held in 32 bits."""
    losses: torch.Tensor = _CrossEntropy.apply(logits, targets)
    return losses


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        size = max(1, (GPU_CHUNK if logits.is_cuda else CPU_CHUNK) // logits.shape[1])
        slopes = torch.empty_like(logits) if context.needs_input_grad[0] else None
        losses = []
        for start in range(0, len(logits), size):
            wanted = targets[start : start + size, None]
            logs = logits[start : start + size].log_softmax(-1, dtype=torch.float32)
            losses.append(-logs.gather(1, wanted)[:, 0])
            if slopes is not None:
                slopes[start : start + size] = logs.exp_().scatter_(1, wanted, -1.0, reduce="add")
        context.save_for_backward(slopes)
        return torch.cat(losses)

    @staticmethod
    def backward(context: Any, weights: torch.Tensor) -> tuple[torch.Tensor, None]:
        [slopes] = context.saved_tensors
        return slopes.mul_(weights.to(slopes.dtype)[:, None]), None


def require_fit(model: PreTrainedModel, examples: Sequence[Example]) -> None:
    limit = model.config.get_text_config().max_position_embeddings
    if too_long := [size for example in examples if (size := len(example.prompt) + len(example.answer)) > limit]:
        raise VocabxError(
            f"{len(too_long)} records are longer than the model's {limit} positions (up to {max(too_long)} "
            "tokens); remove or shorten them"
        )
