"""Token distillation (Dobler et al. 2025): fit the new rows so that the frozen model hardly notices the new split.

Input rows learn to give the last hidden states that the base's split gives, a new token aligned with its last piece.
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
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from vocabx.model.hidden_states import embedding_scale
from vocabx.model.load import is_tied, mixed_precision
from vocabx.model.rows.mixtures import weighted
from vocabx.model.rows.start import InitContext, Rows
from vocabx.training.loop import ParameterGroup, Pass, fit, linear_schedule

SNIPPET_TOKENS = 96
BATCH_SIZE = 2
RELATIVE_LEARNING_RATE = 0.1  # at the first step, as a share of the standard deviation of the base's rows
ADAM_BETAS = (0.5, 0.99)
ADAM_EPSILON = 5e-4  # with the usual one, a token not yet seen is pushed down at the full learning rate
STATE_LOSS_WEIGHT = 10.0  # of the states' relative squared error, beside a loss in nats
DAMPING = 3.0
DAMPING_SNIPPETS = 12  # on which the directions to damp are found
KEPT = -1  # in place of the index of a token's new row
Snippets = Sequence[Sequence[int]]


def distill(context: InitContext) -> Rows:
    initial = weighted(context)
    snippets = _choose_snippets(context)
    if not snippets:
        return initial
    objective = _Objective(context, snippets[:DAMPING_SNIPPETS])
    initial_inputs = initial.input.to(context.model.device)
    initial_outputs = initial.output.to(context.model.device)
    deltas = torch.nn.ParameterList([torch.zeros_like(initial_inputs), torch.zeros_like(initial_outputs)])

    def current_rows() -> Rows:
        input_delta, output_delta = deltas
        output_rows = initial_outputs + output_delta @ objective.damping
        input_rows = output_rows if is_tied(context.model) else initial_inputs + input_delta
        return Rows(input_rows, output_rows)

    def passes_of(step: int) -> list[Pass]:
        batch = snippets[step * BATCH_SIZE : (step + 1) * BATCH_SIZE]
        return [lambda: objective.loss(batch, current_rows())]

    steps = math.ceil(len(snippets) / BATCH_SIZE)
    groups = []
    for delta, table in zip(deltas, context.base_rows, strict=True):
        learning_rate = RELATIVE_LEARNING_RATE * table.float().std().item()
        groups.append(ParameterGroup([delta], linear_schedule(learning_rate, steps, 0)))
    advice = "choose another resize.init"
    training = fit(
        "distilling rows", [deltas], groups, passes_of, advice, max_norm=math.inf, betas=ADAM_BETAS, eps=ADAM_EPSILON
    )
    list(training)
    rows = current_rows()
    return Rows(rows.input.detach().cpu(), rows.output.detach().cpu())


class _Objective:
    def __init__(self, context: InitContext, damping_snippets: Snippets) -> None:
        self.model = context.model
        self.pieces = context.pieces
        self.start_id = context.start_id
        device = self.model.device
        # Both are indexed by the ids of the new vocabulary.
        self.row_indices = torch.full((len(context.pieces),), KEPT, device=device)
        self.row_indices[context.new_ids] = torch.arange(len(context.new_ids), device=device)
        self.first_pieces = torch.tensor([pieces[0] if pieces else 0 for pieces in context.pieces], device=device)
        self.kept_head = self.model.get_output_embeddings().weight[self.first_pieces[self.row_indices == KEPT]]

        states = self._base_states(damping_snippets)
        eigenvalues, eigenvectors = torch.linalg.eigh(states.T @ states)
        shrinkage = (1 + DAMPING * eigenvalues / eigenvalues.mean()).rsqrt()
        self.damping = eigenvectors * shrinkage @ eigenvectors.T

    def loss(self, snippets: Snippets, rows: Rows) -> torch.Tensor:
        ids = self._padded(snippets)
        mask = self._token_mask(snippets)
        inputs_embeds = self._embed(ids, rows.input)
        with mixed_precision(ids.device):
            states = self.model.get_decoder()(inputs_embeds=inputs_embeds, use_cache=False).last_hidden_state
            states_before = states[:, :-1][mask].detach()
            # The kept rows are fixed, so together they are one more class, the first.
            kept_logit = (states_before @ self.kept_head.T).float().logsumexp(-1)

        target_states = self._base_states(snippets) @ self.damping
        new_states = states[:, 1:][mask].float() @ self.damping
        state_loss = (new_states - target_states).square().sum() / target_states.square().sum()

        logits = torch.cat((kept_logit[:, None], states_before.float() @ rows.output.T), dim=1)
        labels = self.row_indices[ids][mask] - KEPT
        return STATE_LOSS_WEIGHT * state_loss + cross_entropy(logits, labels)

    def _embed(self, ids: torch.Tensor, input_rows: torch.Tensor) -> torch.Tensor:
        """The start token, and then `ids` of the new vocabulary."""
        embedding = self.model.get_input_embeddings()
        row_indices = self.row_indices[ids]
        as_kept = embedding(self.first_pieces[ids])
        as_new = (input_rows[row_indices] * embedding_scale(self.model)).to(as_kept.dtype)
        tokens = torch.where(row_indices[..., None] == KEPT, as_kept, as_new)
        start = embedding(torch.full_like(ids[:, :1], self.start_id))
        return torch.cat((start, tokens), dim=1)

    def _base_states(self, snippets: Snippets) -> torch.Tensor:
        """For each token, the last hidden state at its last piece, in the base's split."""
        base_ids = []
        last_positions = []
        for snippet in snippets:
            base_ids.append([self.start_id, *(piece for token in snippet for piece in self.pieces[token])])
            last_positions.append(list(accumulate(len(self.pieces[token]) for token in snippet)))
        with mixed_precision(self.model.device):
            states: torch.Tensor = self.model.get_decoder()(self._padded(base_ids), use_cache=False).last_hidden_state
        at_last_pieces = states.take_along_dim(self._padded(last_positions)[..., None], dim=1)
        return at_last_pieces[self._token_mask(snippets)].float()

    def _token_mask(self, snippets: Snippets) -> torch.Tensor:
        """False at padding."""
        return self._padded([[1] * len(snippet) for snippet in snippets]).bool()

    def _padded(self, sequences: Snippets) -> torch.Tensor:
        return pad_sequence([torch.tensor(ids) for ids in sequences], batch_first=True).to(self.model.device)


def _choose_snippets(context: InitContext) -> list[list[int]]:
    """Stretches of the records, until each new token stands in enough of them or the text allowed is used up."""
    candidates = [
        ids[first : first + SNIPPET_TOKENS]
        for ids in context.training_ids()
        for first in range(0, len(ids), SNIPPET_TOKENS)
    ]
    rng = random.Random(0)
    rng.shuffle(candidates)
    new_ids = set(context.new_ids)
    snippets_holding = Counter[int]()
    base_tokens_left = context.options.text_tokens
    chosen = []
    for snippet in candidates:
        if base_tokens_left <= 0:
            break
        if any(snippets_holding[token] < context.options.snippets for token in new_ids.intersection(snippet)):
            chosen.append(snippet)
            snippets_holding.update(set(snippet))
            base_tokens_left -= sum(len(context.pieces[token]) for token in snippet)
    rng.shuffle(chosen)
    return chosen
