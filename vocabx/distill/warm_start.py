"""Fit the head on the teacher's states alone. That takes seconds, and the body then starts from a head that works."""

from collections.abc import Iterable

import torch

from vocabx.distill.collate import Batch
from vocabx.distill.head import BARRED, whitening_of
from vocabx.distill.loss import GREEDY_SHARPNESS, Columns, Targets, choice_loss, chunks, targets_of
from vocabx.distill.student import Student

STEPS = 300
STATES_PER_STEP = 512
LEARNING_RATE = 0.01
OFFSET_DAMPING = 1.0  # with less, the offsets learn these few states by heart
STATE_DAMPING = 0.03


def warm_start(student: Student, batches: Iterable[Batch], temperature: float) -> None:
    head = student.head
    all_states = []
    parts = []
    for batch in batches:
        batch = batch.to(student.model.device)
        all_states.append(student.teacher_states(batch.teacher))
        parts.append(targets_of(head, batch, all_states[-1], temperature))
    states = torch.cat(all_states)
    sharpness = 1.0 if temperature else GREEDY_SHARPNESS
    head.whitening.copy_(whitening_of(states, OFFSET_DAMPING) / sharpness)
    head.state_whitening.copy_(whitening_of(states, STATE_DAMPING))
    if not head.group_count:
        return
    targets = Targets(*map(torch.cat, zip(*parts, strict=True)))
    piece_logits, teacher_logits = _reduced_logits(student, targets.teacher_states, temperature or 1.0)
    group_columns = torch.arange(head.group_count, device=piece_logits.device)
    is_group = targets.pieces[:, None] == head.group_pieces
    target_columns = torch.where(is_group.any(1), is_group.int().argmax(1), head.group_count)

    optimizer = torch.optim.Adam([head.offsets], LEARNING_RATE, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, STEPS)
    generator = torch.Generator().manual_seed(0)
    for _ in range(STEPS):
        rows = torch.randperm(len(piece_logits), generator=generator)[:STATES_PER_STEP].to(piece_logits.device)
        member_logits = head.finish(
            head.member_logits(targets.teacher_states[rows], piece_logits[rows][:, head.groups])
        )
        columns = Columns(group_columns, target_columns[rows])
        logits = teacher_logits[rows]
        choice_loss(head, logits, logits, member_logits, columns, targets.rows(rows), temperature).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()


@torch.no_grad()
def _reduced_logits(student: Student, states: torch.Tensor, temperature: float) -> tuple[torch.Tensor, torch.Tensor]:
    """The base logits of the groups' first pieces; and the finished ones, with one more column for all other tokens."""
    head = student.head
    piece_logits = []
    other_logits = []
    for chunk in chunks(head, len(states)):
        logits = head.base_logits(states[chunk])
        piece_logits.append(logits[:, head.group_pieces])
        others = head.finish(logits).index_fill(1, head.group_pieces, BARRED)
        other_logits.append(temperature * (others / temperature).logsumexp(1, keepdim=True))
    pieces = torch.cat(piece_logits)
    return pieces, torch.cat((head.finish(pieces), torch.cat(other_logits)), dim=1)
