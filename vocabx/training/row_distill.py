"""Token distillation (Dobler et al. 2025): fit the new rows so that the frozen model hardly notices the new split.

Input rows learn to give the last hidden states that the old split gives, a new token aligned with its last piece.
Output rows learn to predict the next token from those states. A tied row learns both.

The states lie mostly along a few directions, in which a small step of an output row moves its logit by many nats. Both
the steps and the states' error are therefore damped in those directions. Without that, the fit gains little.
"""

import math
import random
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

import torch
from torch.nn.utils.rnn import pad_sequence

from vocabx.model.load import is_tied, mixed_precision
from vocabx.model.rows.mixtures import weighted
from vocabx.model.rows.start import Rows, Start
from vocabx.training.loop import Group, Pass, fit, ramp

SNIPPET_TOKENS = 96
BATCH = 2
RATE = 0.1  # at the first step, as a share of the rows' spread
EPSILON = 5e-4  # Adam's; with its usual one, a token not yet seen is pushed down at the full rate
STATE_WEIGHT = 10.0  # of the states' relative squared error, beside a loss in nats
DAMPING = 3.0
DAMPING_SNIPPETS = 12
Snippets = Sequence[Sequence[int]]


def distill(start: Start) -> Rows:
    if not (snippets := _snippets(start)):
        return weighted(start)
    model, objective = start.prober.model, _Objective(start, snippets[:DAMPING_SNIPPETS])
    inputs, outputs = (rows.to(model.device) for rows in weighted(start))
    shifts = torch.nn.ParameterList(torch.zeros_like(rows) for rows in (inputs, outputs))

    def fitted() -> Rows:
        written = outputs + shifts[1] @ objective.damping
        return Rows(written if is_tied(model) else inputs + shifts[0], written)

    def passes_of(step: int) -> list[Pass]:
        return [lambda: objective.loss(snippets[step * BATCH : (step + 1) * BATCH], fitted())]

    steps, spreads = math.ceil(len(snippets) / BATCH), (table.float().std().item() for table in start.tables)
    groups = [Group([shift], ramp(RATE * spread, steps, 0)) for shift, spread in zip(shifts, spreads, strict=True)]
    advice = "choose another resize.init"
    list(fit("distilling rows", [shifts], groups, passes_of, advice, max_norm=math.inf, betas=(0.5, 0.99), eps=EPSILON))
    return Rows(*(rows.detach().cpu() for rows in fitted()))


class _Objective:
    def __init__(self, start: Start, sample: Snippets) -> None:
        self.pieces, self.start_id, self.model = start.pieces, start.prober.start_id, start.prober.model
        device = self.model.device
        self.slots = torch.full((len(start.pieces),), -1, device=device)  # each token's new row, if it has one
        self.slots[start.new_ids] = torch.arange(len(start.new_ids), device=device)
        self.firsts = torch.tensor([own[0] if own else 0 for own in start.pieces], device=device)
        self.kept_head = self.model.get_output_embeddings().weight[self.firsts[self.slots < 0]]
        states = self._old_states(sample)
        powers, directions = torch.linalg.eigh(states.T @ states)
        self.damping = directions * (1 + DAMPING * powers / powers.mean()).rsqrt() @ directions.T

    def loss(self, snippets: Snippets, rows: Rows) -> torch.Tensor:
        embed, ids, present = self.model.get_input_embeddings(), self._padded(snippets), self._present(snippets)
        slots, embedded = self.slots[ids], embed(self.firsts[ids])
        new_rows = rows.input[slots] * getattr(embed, "embed_scale", 1)
        embedded = torch.where(slots[..., None] >= 0, new_rows.to(embedded.dtype), embedded)
        embedded = torch.cat((embed(torch.full_like(ids[:, :1], self.start_id)), embedded), dim=1)
        with mixed_precision(ids.device):
            states = self.model.get_decoder()(inputs_embeds=embedded, use_cache=False).last_hidden_state
            before = states[:, :-1][present].detach()
            kept = (before @ self.kept_head.T).float().logsumexp(-1)
        wanted = self._old_states(snippets) @ self.damping
        error = (states[:, 1:][present].float() @ self.damping - wanted).square().sum() / wanted.square().sum()
        # The kept rows are fixed, so together they are one more class.
        logits = torch.cat((kept[:, None], before.float() @ rows.output.T), dim=1)
        return STATE_WEIGHT * error + torch.nn.functional.cross_entropy(logits, slots[present] + 1)

    def _old_states(self, snippets: Snippets) -> torch.Tensor:
        """For each token, at its last piece."""
        ids = self._padded([[self.start_id, *(p for t in own for p in self.pieces[t])] for own in snippets])
        last_pieces = self._padded([list(accumulate(len(self.pieces[t]) for t in own)) for own in snippets])
        with mixed_precision(ids.device):
            states: torch.Tensor = self.model.get_decoder()(ids, use_cache=False).last_hidden_state
        return states.take_along_dim(last_pieces[..., None], dim=1)[self._present(snippets)].float()

    def _present(self, snippets: Snippets) -> torch.Tensor:
        return self._padded([[1] * len(snippet) for snippet in snippets]) > 0

    def _padded(self, rows: Snippets) -> torch.Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(self.slots.device)


def _snippets(start: Start) -> list[list[int]]:
    """Stretches of the records, until each new token stands in enough of them or the text allowed is used up."""
    cuts = (ids[first : first + SNIPPET_TOKENS] for ids in start.read() for first in range(0, len(ids), SNIPPET_TOKENS))
    new, seen = set(start.new_ids), Counter[int]()
    taken, room, shuffler = [], start.options.text_tokens, random.Random(0)
    shuffler.shuffle(snippets := list(cuts))
    for snippet in snippets:
        if room > 0 and any(seen[token] < start.options.snippets for token in new.intersection(snippet)):
            taken.append(snippet)
            seen.update(set(snippet))
            room -= sum(len(start.pieces[token]) for token in snippet)
    shuffler.shuffle(taken)
    return taken
