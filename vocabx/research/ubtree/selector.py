"""The bigram selector: how well each candidate follows the token before it, which the proposer cannot see.

Token b after a at depth i scores `alpha_i * u_i(b) + lambda_i * (P h_i * phi(a)) . psi(b)`, where u and h are the
proposer's logits and hidden state. Untrained, it gives the proposer's own scores.
"""

import torch
from torch import nn

RANK = 128


class Selector(nn.Module):
    def __init__(self, hidden_size: int, max_depth: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(max_depth))
        self.lambda_ = nn.Parameter(torch.ones(max_depth))
        self.project = nn.Linear(hidden_size, RANK)
        self.phi = _mlp(hidden_size)
        self.psi = _mlp(hidden_size)
        for weight in self.project.parameters():
            nn.init.zeros_(weight)

    def forward(
        self, states: torch.Tensor, logits: torch.Tensor, previous: torch.Tensor, candidates: torch.Tensor
    ) -> torch.Tensor:
        """Scores of shape (..., depth, a, b).

        `states` and `logits` are the proposer's at each depth. `previous` is `phi` of each a's embedding, and
        `candidates` is `psi` of each b's.
        """
        pair_scores = (self.project(states)[..., None, :] * previous) @ candidates.mT
        return torch.as_tensor(
            self.alpha[:, None, None] * logits[..., None, :] + self.lambda_[:, None, None] * pair_scores
        )


def _mlp(hidden_size: int) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(hidden_size, elementwise_affine=False),
        nn.Linear(hidden_size, 2 * RANK),
        nn.SiLU(),
        nn.Linear(2 * RANK, RANK),
    )
