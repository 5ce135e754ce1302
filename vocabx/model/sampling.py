"""Choose the next token."""

import torch


def draw(logits: torch.Tensor, temperature: float, generator: torch.Generator | None = None) -> torch.Tensor:
    """One token for each row of logits, or for the one row. At a temperature of 0, the most probable."""
    if not temperature:
        return logits.argmax(-1)
    below_best = (logits - logits.amax(-1, keepdim=True)).double()  # so that no temperature overflows
    return torch.multinomial((below_best / temperature).softmax(-1), 1, generator=generator)[..., 0]
