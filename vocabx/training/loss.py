"""The loss of a packed row's answers."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import PreTrainedModel

from vocabx.common.errors import VocabxError
from vocabx.model.load import mask_for, mixed_precision
from vocabx.training.packing import Example, PackedBatch, to_device

CPU_CHUNK, GPU_CHUNK = 2**19, 2**26  # logits at a time; on a CPU, few enough to stay in its cache


def answer_logits(model: PreTrainedModel, batch: PackedBatch) -> torch.Tensor:
    """Computed at the positions that predict an answer token, and nowhere else."""
    batch = to_device(batch, model.device)
    with mixed_precision(model.device):
        logits: torch.Tensor = model(
            batch.input_ids,
            position_ids=batch.position_ids,
            attention_mask=mask_for(model, batch.attention_mask),
            logits_to_keep=batch.label_positions,
            use_cache=False,
        ).logits
    return logits.squeeze(0)


def token_losses(model: PreTrainedModel, batch: PackedBatch) -> torch.Tensor:
    """In nats, for each answer token."""
    return cross_entropy(answer_logits(model, batch), batch.labels.to(model.device, non_blocking=True))


def cross_entropy(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """As torch's without a reduction, but the logits are never all held in 32 bits."""
    losses: torch.Tensor = _CrossEntropy.apply(logits, targets)
    return losses


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        size = max(1, (GPU_CHUNK if logits.is_cuda else CPU_CHUNK) // logits.shape[1])
        grad_logits = torch.empty_like(logits) if context.needs_input_grad[0] else None
        losses = []
        for start in range(0, len(logits), size):
            labels = targets[start : start + size, None]
            log_probs = logits[start : start + size].log_softmax(-1, dtype=torch.float32)
            losses.append(-log_probs.gather(1, labels)[:, 0])
            if grad_logits is not None:
                grad_logits[start : start + size] = log_probs.exp_().scatter_(1, labels, -1.0, reduce="add")
        context.save_for_backward(grad_logits)
        return torch.cat(losses)

    @staticmethod
    def backward(context: Any, weights: torch.Tensor) -> tuple[torch.Tensor, None]:
        [grad_logits] = context.saved_tensors
        return grad_logits.mul_(weights.to(grad_logits.dtype)[:, None]), None


def require_fit(model: PreTrainedModel, examples: Sequence[Example]) -> None:
    limit = model.config.get_text_config().max_position_embeddings
    lengths = [len(example.prompt) + len(example.answer) for example in examples]
    too_long = [length for length in lengths if length > limit]
    if too_long:
        raise VocabxError(
            f"{len(too_long)} records are longer than the model's {limit} positions (up to {max(too_long)} "
            "tokens); remove or shorten them"
        )
