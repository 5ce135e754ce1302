"""Measure the student in one pass: follow the teacher's answers, and see where it would leave them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import torch

from vocabx.corpus.conversation import TeacherCompletion
from vocabx.distill.align import TokenAligner
from vocabx.distill.augment import Variation
from vocabx.distill.collate import AlignedExample, Collator
from vocabx.distill.loss import chunks
from vocabx.distill.student import Student

TOP_K = 8  # of the teacher's choices that are kept; any other counts as the last of them


class Departure(NamedTuple):
    """A piece at which the student would write other text than the teacher."""

    regret: float  # the teacher's log probability of its piece there, less that of the student's
    macro: int | None  # the one that was being written or, failing that, had just been read


class Outcome(NamedTuple):
    answer_log_prob: float  # of the teacher's whole answer
    departure: Departure | None  # the worst, since the first is often a near tie
    pieces: int  # in that answer
    tokens: list[int]  # the answer, as the student is taught it
    shortened: int = 0  # how many of those the student would write as two or more


class Validator:
    def __init__(self, student: Student, completions: Sequence[TeacherCompletion]) -> None:
        self.student = student
        self.completions = completions
        self.teacher_choices: dict[int, list[dict[int, float]]] = {}  # by example and position: each piece's log prob

    @cached_property
    def prose(self) -> bool:
        from vocabx.evaluation.quality import metrics_for  # `outcomes` runs without the metrics' libraries

        answers = [completion.conversation.answer for completion in self.completions]
        return bool(answers) and "exact_match" not in metrics_for(answers)

    @torch.no_grad()
    def outcomes(self, collator: Collator) -> list[Outcome]:
        student, head = self.student, self.student.head
        examples = collator.align([Variation(completion) for completion in self.completions])
        outcomes: list[Outcome] = []
        for batch in collator.batches(examples):
            batch = batch.to(student.model.device)
            numbers = range(len(outcomes), len(outcomes) + len(batch.teacher.answer_lengths))
            if numbers[0] not in self.teacher_choices:
                choices = iter(self._top_choices(student.teacher_states(batch.teacher), batch.teacher.labels))
                for number in numbers:
                    self.teacher_choices[number] = [next(choices) for _ in examples[number].teacher.answer]
            states = student.states(batch.student)
            written = iter(torch.cat([head.likeliest(states[chunk]) for chunk in chunks(head, len(states))]).tolist())
            for number in numbers:
                tokens = [next(written) for _ in examples[number].steps]
                top_choices = self.teacher_choices[number]
                outcomes.append(_outcome(collator.aligner, examples[number], tokens, top_choices))
        return outcomes

    def _top_choices(self, states: torch.Tensor, labels: torch.Tensor) -> list[dict[int, float]]:
        head = self.student.head
        choices = []
        for chunk in chunks(head, len(states)):
            log_probs = head.finish(head.base_logits(states[chunk])).log_softmax(1)
            pieces = torch.cat((labels[chunk, None], log_probs.topk(TOP_K).indices), dim=1)
            rows = zip(pieces.tolist(), log_probs.gather(1, pieces).tolist(), strict=True)
            choices += [dict(zip(*row, strict=True)) for row in rows]
        return choices


def _outcome(
    aligner: TokenAligner,
    example: AlignedExample,
    written: Sequence[int],
    choices: Sequence[dict[int, float]],
) -> Outcome:
    answer = example.teacher.answer
    answer_log_prob = sum(log_probs[piece] for piece, log_probs in zip(answer, choices, strict=True))
    tokens = list(example.student.answer)
    shortened = sum(
        len(aligner.without_macros([token])) < len(aligner.pieces[taught])
        for token, taught in zip(written, tokens, strict=True)
    )
    worst = max(_departures(aligner, example, written, choices), key=lambda departure: departure.regret, default=None)
    return Outcome(answer_log_prob, worst, len(answer), tokens, shortened)


def _departures(
    aligner: TokenAligner, example: AlignedExample, written: Sequence[int], choices: Sequence[dict[int, float]]
) -> Iterator[Departure]:
    answer = example.teacher.answer
    for step, token, previous in zip(example.steps, written, [None, *example.student.answer], strict=False):
        for position, piece in enumerate(aligner.without_macros([token]) or [token], start=step.position):
            if position < len(answer) and piece != answer[position]:
                log_probs = choices[position]
                macros = [one for one in (token, previous) if one is not None and len(aligner.pieces[one]) > 1]
                regret = log_probs[answer[position]] - log_probs.get(piece, min(log_probs.values()))
                yield Departure(regret, macros[0] if macros else None)
                break
