"""The loss at each token of the student's answer, against the teacher at that token's first piece.

1. The divergence from the teacher over its whole vocabulary, where a piece stands for its group of macros.
2. Cross-entropy within the right piece's group, for the longest match that the teacher is sure of.
3. For greedy decoding, the negative log of the group's mass on tokens that spell the right text: a shorter token does
   no harm, and other text does.
4. For greedy decoding, where the right piece is in no group, a charge on each macro that beats its own first piece.
   Or else `timeRange": "` would take the place of `time` everywhere, even in a title that the logs lack.
5. The squared distance between the two models' last states, whitened.
"""

from typing import NamedTuple

import torch
from torch.utils.checkpoint import checkpoint

from vocabx.distill.align import SURE_PROBABILITY
from vocabx.distill.collate import Batch
from vocabx.distill.head import BARRED, MacroHead

WRONG_TEXT_WEIGHT = 2.0
STRAY_WEIGHT = 0.05  # of each macro
STATE_WEIGHT = 6.0
# Greedy decoding needs only the order within a group, so the loss magnifies the differences there. The offsets then
# stay small, and seldom lift a macro over other text. With more, rounding the head would upset that order.
GREEDY_SHARPNESS = 4.0
CHUNK_LOGITS = 2**25  # at a time, so that memory does not grow with the tokens times the vocabulary


class Targets(NamedTuple):
    """A row for each token of the student's answers."""

    teacher_states: torch.Tensor
    pieces: torch.Tensor  # the teacher's
    match_lengths: torch.Tensor  # of each member of a group that it would be right to write; 0 for the others
    pending: torch.Tensor  # see `Batch`

    def rows(self, selection: slice | torch.Tensor) -> "Targets":
        return Targets(*(column[selection] for column in self))


def chunks(head: MacroHead, tokens: int) -> list[slice]:
    size = max(1, CHUNK_LOGITS // len(head.base_rows))
    return [slice(start, start + size) for start in range(0, tokens, size)]


@torch.no_grad()
def targets_of(head: MacroHead, batch: Batch, teacher_states: torch.Tensor, temperature: float) -> Targets:
    """`teacher_states` has a row for each of the teacher's pieces. A `temperature` of 0 is greedy decoding."""
    pieces = batch.teacher.labels
    match_lengths = batch.match_lengths
    if not temperature:
        sure = batch.sure.clone()
        for chunk in chunks(head, len(batch.unscored_positions)):
            unscored = batch.unscored_positions[chunk]
            probs = head.finish(head.base_logits(teacher_states[unscored])).softmax(1)
            sure[unscored] = probs.gather(1, pieces[unscored, None])[:, 0] > SURE_PROBABILITY
        sure_lengths = _sure_lengths(sure)[batch.teacher_positions]
        match_lengths = match_lengths * (match_lengths <= sure_lengths[:, None])
    positions = batch.teacher_positions
    return Targets(teacher_states[positions], pieces[positions], match_lengths, batch.pending)


def _sure_lengths(sure: torch.Tensor) -> torch.Tensor:
    """For each position, the distance to the next one that is not sure."""
    positions = torch.arange(len(sure), device=sure.device)
    unsure_positions = torch.where(sure, len(sure), positions).roll(-1)
    unsure_positions[-1:].fill_(len(sure))  # an assignment would wait for the device
    return unsure_positions.flip(0).cummin(0).values.flip(0) - positions


def distillation_loss(head: MacroHead, states: torch.Tensor, targets: Targets, temperature: float) -> torch.Tensor:
    """Summed over the tokens."""
    distances = (states.float() - targets.teacher_states.float()) @ head.state_whitening
    loss = STATE_WEIGHT * distances.square().mean(1).sum()
    parts = chunks(head, len(states))
    if len(parts) == 1:
        return loss + _output_loss(head, states, targets, temperature)
    for part in parts:
        arguments = (head, states[part], targets.rows(part), temperature)
        loss = loss + checkpoint(_output_loss, *arguments, use_reentrant=False)
    return loss


def _output_loss(head: MacroHead, states: torch.Tensor, targets: Targets, temperature: float) -> torch.Tensor:
    teacher_logits = head.base_logits(targets.teacher_states)
    # Logits in 16 bits are rounded to a tenth or worse. Their difference is small, and so is its rounding.
    logits = teacher_logits + head.project(states.float() - targets.teacher_states.float())
    member_logits = head.finish(head.member_logits(states, logits[:, head.first_pieces]))
    columns = Columns(groups=head.group_pieces, targets=targets.pieces)
    return choice_loss(
        head, head.finish(teacher_logits), head.finish(logits), member_logits, columns, targets, temperature
    )


class Columns(NamedTuple):
    """Where tokens stand in the logits."""

    groups: torch.Tensor  # each group's first piece
    targets: torch.Tensor  # each row's right piece


def choice_loss(
    head: MacroHead,
    teacher_logits: torch.Tensor,
    student_logits: torch.Tensor,
    member_logits: torch.Tensor,
    columns: Columns,
    targets: Targets,
    temperature: float,
) -> torch.Tensor:
    """Parts 1 to 4."""
    scale = temperature or 1.0
    teacher_log_probs = (teacher_logits / scale).log_softmax(1)
    if temperature:
        member_logits = member_logits / temperature
        group_logits = head.group_log_sums(member_logits)
        sampled = torch.full_like(teacher_log_probs, BARRED).scatter(1, columns.targets[:, None], 0.0)
        teacher_log_probs = torch.where(targets.pending[:, None], sampled, teacher_log_probs)
    else:
        group_logits = head.group_maxima(member_logits)
    log_probs = (student_logits / scale).index_copy(1, columns.groups, group_logits).log_softmax(1)
    divergence = (teacher_log_probs.exp() * (teacher_log_probs - log_probs)).sum()
    if temperature:
        return divergence + _group_loss(head, member_logits, targets, wrong_text_weight=0.0)
    sharpened = GREEDY_SHARPNESS * member_logits
    group_loss = _group_loss(head, sharpened, targets, WRONG_TEXT_WEIGHT)
    return divergence + group_loss + STRAY_WEIGHT * _stray_loss(head, sharpened, targets)


def _stray_loss(head: MacroHead, member_logits: torch.Tensor, targets: Targets) -> torch.Tensor:
    macros = slice(head.group_count, None)
    leads = member_logits[:, macros] - member_logits[:, head.groups[macros]]
    in_no_group = (targets.pieces[:, None] != head.group_pieces).all(1)
    return (torch.nn.functional.softplus(leads).sum(1) * in_no_group).sum()


def _group_loss(
    head: MacroHead, member_logits: torch.Tensor, targets: Targets, wrong_text_weight: float
) -> torch.Tensor:
    if not head.group_count:
        return member_logits.sum()
    in_group = head.first_pieces == targets.pieces[:, None]
    log_probs = member_logits.masked_fill(~in_group, BARRED).log_softmax(1)
    longest = log_probs.gather(1, targets.match_lengths.argmax(1, keepdim=True))[:, 0]
    right_text = log_probs.masked_fill(targets.match_lengths == 0, BARRED).logsumexp(1)
    return -((longest + wrong_text_weight * right_text) * in_group.any(1)).sum()
