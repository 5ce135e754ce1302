"""Token distillation (Dobler et al. 2025): fit the new rows so that the frozen model hardly notices the new split.

Input rows learn to give the last hidden states that the old split gives, a new token aligned with its last piece.
Output rows learn to predict the next token from those states. A tied row learns both.
"""

import random
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

import torch
from torch.nn.utils.rnn import pad_sequence

from vocabx.model.loading import is_tied, mixed_precision
from vocabx.model.rows.mixing import weighted
from vocabx.model.rows.start import Rows, Start
from vocabx.progress import tracked

SNIPPET_TOKENS = 48
BATCH = 4
RATE = 0.1  # at the first step, as a share of the rows' mean size
STATE_WEIGHT = 10.0  # of the states' relative squared error, beside a loss in nats


def distill(start: Start) -> Rows:
    model, device = start.prober.model, start.prober.model.device
    inputs, outputs = (rows.to(device, copy=True).requires_grad_() for rows in weighted(start))
    outputs = inputs if is_tied(model) else outputs
    sizes = {inputs: start.tables.input.float().std().item(), outputs: start.tables.output.float().std().item()}
    optimizer = torch.optim.Adam([{"params": [rows], "lr": RATE * size} for rows, size in sizes.items()])
    snippets = _snippets(start)
    batches = [snippets[first : first + BATCH] for first in range(0, len(snippets), BATCH)]
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, total_iters=len(batches))
    lesson = _Lesson(start)
    for batch in tracked(batches, "distilling rows", len(batches)):
        lesson.loss(batch, inputs, outputs).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return Rows(inputs.detach().cpu(), outputs.detach().cpu())


class _Lesson:
    def __init__(self, start: Start) -> None:
        self.pieces, self.start_id, self.model = start.pieces, start.prober.start_id, start.prober.model
        device = self.model.device
        self.slots = torch.full((len(start.pieces),), -1, device=device)  # each token's new row, if it has one
        self.slots[start.new_ids] = torch.arange(len(start.new_ids), device=device)
        self.firsts = torch.tensor([own[0] if own else 0 for own in start.pieces], device=device)
        self.kept_head = self.model.get_output_embeddings().weight[self.firsts[self.slots < 0]]

    def loss(self, snippets: Sequence[Sequence[int]], inputs: torch.Tensor, outputs: torch.Tensor) -> torch.Tensor:
        embed, body = self.model.get_input_embeddings(), self.model.get_decoder()
        ids = self._padded(snippets)
        present = self._padded([[1] * len(snippet) for snippet in snippets]) > 0
        old_ids = self._padded([[self.start_id, *(p for t in own for p in self.pieces[t])] for own in snippets])
        last_pieces = self._padded([list(accumulate(len(self.pieces[t]) for t in own)) for own in snippets])
        slots, embedded = self.slots[ids], embed(self.firsts[ids])
        new_rows = inputs[slots] * getattr(embed, "embed_scale", 1)
        embedded = torch.where(slots[..., None] >= 0, new_rows.to(embedded.dtype), embedded)
        with mixed_precision(ids.device):
            wanted = body(old_ids, use_cache=False).last_hidden_state.take_along_dim(last_pieces[..., None], dim=1)
            embedded = torch.cat((embed(old_ids[:, :1]), embedded), dim=1)
            states = body(inputs_embeds=embedded, use_cache=False).last_hidden_state
            before = states[:, :-1][present].detach()
            kept = (before @ self.kept_head.T).float().logsumexp(-1)
        wanted = wanted[present].float()
        error = (states[:, 1:][present].float() - wanted).square().sum() / wanted.square().sum()
        # The kept rows are fixed, so together they are one more class.
        logits = torch.cat((kept[:, None], before.float() @ outputs.T), dim=1)
        return STATE_WEIGHT * error + torch.nn.functional.cross_entropy(logits, slots[present] + 1)

    def _padded(self, rows: Sequence[Sequence[int]]) -> torch.Tensor:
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
