"""AdamW in which the rows of a table can share their second moments (after Stollenwerk and Stollenwerk 2025).

In a step that lacks a token, its output row gets a tiny gradient. Plain Adam scales that up, and so pushes a rare token
down at the full rate however unlikely it already is. With one scale for all rows, each moves as its gradient asks.
"""

from typing import Any

import torch


class CoupledAdamW(torch.optim.AdamW):
    """Groups with `coupled` set take such steps, without decay."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for rows in group["params"] if group.get("coupled") else ():
                if rows.grad is not None:
                    self._move(rows, rows.grad, group)
                    rows.grad = None  # so that AdamW leaves it alone
        return super().step(closure)

    def _move(self, rows: torch.Tensor, gradient: torch.Tensor, group: dict[str, Any]) -> None:
        state, (first, second) = self.state[rows], group["betas"]
        if not state:
            state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(rows), exp_avg_sq=torch.zeros_like(rows[0]))
        steps = float(state["step"].add_(1))
        direction = state["exp_avg"].lerp_(gradient, 1 - first) / (1 - first**steps)
        squares = state["exp_avg_sq"].lerp_(gradient.square().mean(0), 1 - second) / (1 - second**steps)
        rows.addcdiv_(direction, squares.sqrt() + group["eps"], value=-group["lr"])
