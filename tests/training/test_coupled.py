"""Adam with one scale for the rows of a table."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vocabx.training.coupled import CoupledAdamW

OPTIONS = {"lr": 0.1, "betas": (0.9, 0.95), "weight_decay": 0}


def moved(gradients, kind=CoupledAdamW, **group):
    rows = torch.zeros_like(gradients[0], requires_grad=True)
    optimizer = kind([{"params": [rows], **group}], **OPTIONS)
    for gradient in gradients:
        rows.grad = gradient.clone()
        optimizer.step()
    return rows.detach()


@given(st.integers(0, 1000), st.integers(1, 6))
def test_it_is_adam_unless_rows_are_coupled_and_their_gradients_differ_in_size(seed, steps):
    gradients = torch.randn(steps, 4, 3, generator=torch.Generator().manual_seed(seed))
    assert torch.equal(moved(gradients, coupled=False), moved(gradients, torch.optim.AdamW))
    alike = gradients.sign() * gradients[:, :1].abs()
    torch.testing.assert_close(moved(alike, coupled=True), moved(alike, torch.optim.AdamW))


def test_a_row_with_a_tiny_gradient_hardly_moves():
    gradients = torch.tensor([[[-1.0], [1e-4]]] * 5)
    assert moved(gradients, coupled=False)[:, 0].tolist() == pytest.approx([0.5, -0.5], rel=1e-3)
    assert moved(gradients, coupled=True)[:, 0].tolist() == pytest.approx([0.5 * 2**0.5, -0.5e-4 * 2**0.5], rel=1e-3)
