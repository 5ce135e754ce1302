"""The student's output head while it trains.

A macro and its first piece form a group with the other macros that begin alike. Each member's row is the piece's row
plus an offset. Offsets are learned in whitened coordinates, since a model's states vary a thousand times more in some
directions than in others.
"""

from collections.abc import Collection, Mapping, Sequence

import torch
from torch import nn
from transformers import PreTrainedModel

from vocabx.distill.align import TokenAligner

BARRED = -1e4  # a logit that is never chosen; infinity would make gradients NaN


def whitening_of(states: torch.Tensor, damping: float) -> torch.Tensor:
    """The inverse square root of the second moment of `states`.

    `damping` times the mean eigenvalue is added to each, or else directions that these states lack would blow up.
    """
    second_moment = states.double().T @ states.double() / len(states)
    eigenvalues, eigenvectors = torch.linalg.eigh(second_moment)
    scales = (eigenvalues.clamp(min=0) + damping * eigenvalues.mean()).rsqrt()
    return (eigenvectors * scales @ eigenvectors.T).float()


def members_of(aligner: TokenAligner) -> dict[int, int]:
    """Each member of a group, with its group's first piece. Those pieces come first."""
    macros = {token: aligner.plain[pieces[0]] for pieces, token in aligner.macros.items()}
    return {piece: piece for piece in sorted(set(macros.values()))} | macros


class MacroHead(nn.Module):
    member_ids: torch.Tensor
    first_pieces: torch.Tensor  # of each member
    groups: torch.Tensor  # of each member
    whitening: torch.Tensor  # for the offsets
    state_whitening: torch.Tensor  # for the loss on the states
    base_bias: torch.Tensor  # bars all but the teacher's tokens
    member_bias: torch.Tensor  # bars the macros that were dropped

    def __init__(self, model: PreTrainedModel, aligner: TokenAligner) -> None:
        super().__init__()
        members = members_of(aligner)
        head = model.get_output_embeddings()
        rows, width = head.weight.shape
        self.member_index: Mapping[int, int] = {token: index for index, token in enumerate(members)}
        self.group_count = len(set(members.values()))
        self.offsets = nn.Parameter(torch.zeros(len(members), width))
        self.register_buffer("member_ids", torch.tensor(list(members), dtype=torch.long))
        self.register_buffer("first_pieces", torch.tensor(list(members.values()), dtype=torch.long))
        groups = [self.member_index[piece] for piece in members.values()]
        self.register_buffer("groups", torch.tensor(groups, dtype=torch.long))
        self.register_buffer("whitening", torch.eye(width))
        self.register_buffer("state_whitening", torch.eye(width))
        self.register_buffer("member_bias", torch.zeros(len(members)))
        plain = torch.tensor(list(aligner.plain.values()))
        base_bias = torch.full((rows,), BARRED).index_fill(0, plain, 0.0)
        self.register_buffer("base_bias", base_bias if head.bias is None else base_bias + head.bias.float().cpu())
        self.base_rows = head.weight.detach()  # frozen, and not this module's to save or cast
        config = model.config.get_text_config()
        self.scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
        self.scale *= getattr(config, "lm_head_multiplier", None) or 1
        self.softcap = getattr(config, "final_logit_softcapping", None)
        self.to(model.device)

    @property
    def group_pieces(self) -> torch.Tensor:
        return self.member_ids[: self.group_count]

    def project(self, states: torch.Tensor) -> torch.Tensor:
        return nn.functional.linear(states.to(self.base_rows.dtype), self.base_rows).float()

    def base_logits(self, states: torch.Tensor) -> torch.Tensor:
        """Over the teacher's tokens, before `finish`."""
        return self.project(states).add_(self.base_bias)

    def member_logits(self, states: torch.Tensor, piece_logits: torch.Tensor) -> torch.Tensor:
        """`piece_logits` are the base logits of each member's first piece."""
        return piece_logits + (states.float() @ self.whitening) @ self.offsets.T + self.member_bias

    def finish(self, logits: torch.Tensor) -> torch.Tensor:
        """What some families do to their logits after the head."""
        if self.scale != 1:
            logits = logits * self.scale
        if self.softcap:
            logits = torch.where(logits < BARRED / 2, logits, self.softcap * torch.tanh(logits / self.softcap))
        return logits

    def group_maxima(self, member_logits: torch.Tensor) -> torch.Tensor:
        maxima = member_logits.new_full((len(member_logits), self.group_count), -torch.inf)
        return maxima.scatter_reduce(1, self.groups.expand_as(member_logits), member_logits, "amax")

    def group_log_sums(self, member_logits: torch.Tensor) -> torch.Tensor:
        maxima = self.group_maxima(member_logits.detach())
        shifted = (member_logits - maxima[:, self.groups]).exp()
        return maxima + torch.zeros_like(maxima).index_add(1, self.groups, shifted).log()

    def likeliest(self, states: torch.Tensor) -> torch.Tensor:
        """The token that greedy decoding would write."""
        logits = self.base_logits(states)
        members = self.member_logits(states, logits[:, self.first_pieces])
        return logits.index_copy(1, self.member_ids, members).argmax(1)

    def drop(self, macros: Collection[int]) -> None:
        indices: Sequence[int] = [self.member_index[token] for token in macros]
        self.member_bias[indices] = BARRED

    @torch.no_grad()
    def write_into(self, model: PreTrainedModel) -> None:
        head = model.get_output_embeddings()
        rows = head.weight[self.first_pieces].float() + self.offsets @ self.whitening
        head.weight[self.member_ids] = rows.to(head.weight.dtype)
        if head.bias is not None:
            head.bias[self.member_ids] = head.bias[self.first_pieces]
