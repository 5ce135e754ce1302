"""The bigram selector: how well each candidate follows the token before it, which the proposer cannot see.

Token b after a at depth i scores `alpha_i * u_i(b) + lambda_i * (P h_i * phi(a)) . psi(b)`, where u and h are the
proposer's logits and state. Untrained, it gives the proposer's own scores.
"""

import torch
from torch import nn

RANK = 128


class Selector(nn.Module):
    def __init__(self, width: int, depths: int) -> None:
        super().__init__()
        self.alpha, self.lambda_ = nn.Parameter(torch.ones(depths)), nn.Parameter(torch.ones(depths))
        self.project = nn.Linear(width, RANK)
        self.phi, self.psi = _mlp(width), _mlp(width)
        for weight in self.project.parameters():
            nn.init.zeros_(weight)

    def forward(
        self, states: torch.Tensor, logits: torch.Tensor, before: torch.Tensor, candidates: torch.Tensor
    ) -> torch.Tensor:
        """Scores of shape (..., depth, a, b).

        `states` and `logits` are the proposer's at each depth. `before` is `phi` of each a's embedding, and
        `candidates` is `psi` of each b's.
        """
        pairs = (self.project(states)[..., None, :] * before) @ candidates.mT
        return torch.as_tensor(self.alpha[:, None, None] * logits[..., None, :] + self.lambda_[:, None, None] * pairs)


def _mlp(width: int) -> nn.Module:
    normalised = nn.LayerNorm(width, elementwise_affine=False)
    return nn.Sequential(normalised, nn.Linear(width, 2 * RANK), nn.SiLU(), nn.Linear(2 * RANK, RANK))
