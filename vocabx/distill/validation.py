"""Measure the student without decoding: follow the teacher's answers, and see where it would leave them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import torch

from vocabx.corpus.conversation import TeacherCompletion
from vocabx.distill.align import TokenAligner
from vocabx.distill.augment import Variation
from vocabx.distill.collate import AlignedExample, Collator
from vocabx.distill.loss import chunks
from vocabx.distill.student import Student
from vocabx.training.packing import Example

TOP_K = 8  # of the teacher's choices that are kept; any other counts as the last of them
RESPLITS = 2  # more passes over the answers that the student splits in its own way


class Departure(NamedTuple):
    """A piece at which the student would write other text than the teacher."""

    regret: float  # the teacher's log probability of its piece there, less that of the student's
    macro: int | None  # the one that was being written or, failing that, had just been read


class Outcome(NamedTuple):
    answer_log_prob: float  # of the teacher's whole answer
    departure: Departure | None  # the worst, since the first is often a near tie
    pieces: int  # in that answer
    tokens: list[int]  # the answer, as the student is taught it
    extra_tokens: int = 0  # about how many more it would write


class Validator:
    def __init__(self, student: Student, completions: Sequence[TeacherCompletion]) -> None:
        self.student = student
        self.completions = completions
        self.teacher_choices: list[list[dict[int, float]]] = []  # by example and position: each piece's log prob

    @cached_property
    def prose(self) -> bool:
        from vocabx.evaluation.quality import metrics_for  # `outcomes` runs without the metrics' libraries

        answers = [completion.conversation.answer for completion in self.completions]
        return bool(answers) and "exact_match" not in metrics_for(answers)

    @torch.no_grad()
    def outcomes(self, collator: Collator) -> list[Outcome]:
        """A student falls back on shorter tokens where it doubts, so what it writes after those counts most."""
        aligner = collator.aligner
        taught = collator.align([Variation(completion) for completion in self.completions])
        if not self.teacher_choices:
            self.teacher_choices = list(self._teacher_choices(collator, taught))
        followed = list(taught)
        written = list(self._written(collator, followed))
        for _ in range(RESPLITS):
            resplit = [_resplit(aligner, *pair) for pair in zip(followed, written, strict=True)]
            changed = [number for number, example in enumerate(resplit) if example.steps != followed[number].steps]
            rewritten = self._written(collator, [resplit[number] for number in changed])
            for number, tokens in zip(changed, rewritten, strict=True):
                written[number] = tokens
            followed = resplit
        return [_outcome(aligner, *row) for row in zip(taught, followed, written, self.teacher_choices, strict=True)]

    def _written(self, collator: Collator, examples: Sequence[AlignedExample]) -> Iterator[list[int]]:
        """The student's likeliest token at each step of each example."""
        student, head = self.student, self.student.head
        for batch in collator.batches(examples):
            states = student.states(batch.to(student.model.device).student)
            tokens = torch.cat([head.likeliest(states[chunk]) for chunk in chunks(head, len(states))])
            yield from (answer.tolist() for answer in tokens.cpu().split(batch.student.answer_lengths))

    def _teacher_choices(
        self, collator: Collator, examples: Sequence[AlignedExample]
    ) -> Iterator[list[dict[int, float]]]:
        for batch in collator.batches(examples):
            teacher = batch.to(self.student.model.device).teacher
            choices = iter(self._top_choices(self.student.teacher_states(teacher), teacher.labels))
            yield from (list(islice(choices, length)) for length in teacher.answer_lengths)

    def _top_choices(self, states: torch.Tensor, labels: torch.Tensor) -> list[dict[int, float]]:
        head = self.student.head
        choices = []
        for chunk in chunks(head, len(states)):
            log_probs = head.finish(head.base_logits(states[chunk])).log_softmax(1)
            pieces = torch.cat((labels[chunk, None], log_probs.topk(TOP_K).indices), dim=1)
            rows = zip(pieces.tolist(), log_probs.gather(1, pieces).tolist(), strict=True)
            choices += [dict(zip(*row, strict=True)) for row in rows]
        return choices


def _resplit(aligner: TokenAligner, example: AlignedExample, written: Sequence[int]) -> AlignedExample:
    """The same answer, in the student's own tokens wherever they spell it."""
    ids = [aligner.pieces[token][0] for token in example.teacher.answer]
    by_position = {step.position: token for step, token in zip(example.steps, written, strict=True)}
    steps = aligner.align(ids, example.sure, written=by_position)
    student = Example(example.student.prompt, [step.token for step in steps])
    return example._replace(student=student, steps=steps, pending=aligner.pending(ids, steps))


def _outcome(
    aligner: TokenAligner,
    taught: AlignedExample,
    example: AlignedExample,
    written: Sequence[int],
    choices: Sequence[dict[int, float]],
) -> Outcome:
    answer = example.teacher.answer
    answer_log_prob = sum(log_probs[piece] for piece, log_probs in zip(answer, choices, strict=True))
    shortened = sum(
        len(aligner.without_macros([token])) < len(aligner.pieces[followed])
        for token, followed in zip(written, example.student.answer, strict=True)
    )
    extra_tokens = len(example.steps) + shortened - len(taught.steps)
    worst = max(_departures(aligner, example, written, choices), key=lambda departure: departure.regret, default=None)
    return Outcome(answer_log_prob, worst, len(answer), list(taught.student.answer), extra_tokens)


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
