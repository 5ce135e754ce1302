"""Turn the teacher's answers into batches that are ready for the device."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from vocabx.distill.align import SURE_PROBABILITY, Step, TokenAligner
from vocabx.distill.augment import Variation
from vocabx.tokenizer.codec import Codec
from vocabx.training.packing import Example, PackedBatch, microbatches, pack_one, to_device


class AlignedExample(NamedTuple):
    teacher: Example  # in plain tokens
    student: Example
    steps: list[Step]  # with positions in `teacher.answer`
    sure: list[bool]  # whether the teacher is, of each piece
    varied: bool  # then that is only a guess
    pending: list[bool]


class Batch(NamedTuple):
    teacher: PackedBatch
    student: PackedBatch
    sure: torch.Tensor  # of each of the teacher's labels
    unscored_positions: torch.Tensor  # those that a match would hide in a varied answer, for which `sure` is a guess
    # The rest have a row for each of the student's labels.
    teacher_positions: torch.Tensor  # its first piece, among the teacher's labels
    match_lengths: torch.Tensor  # a column for each member of a group; 0 unless it spells the teacher's text here
    # A longer macro was passed over, which says something of this token. Under sampling, the teacher's probabilities
    # would then count that macro's text twice, so the sampled piece is the target.
    pending: torch.Tensor

    def to(self, device: torch.device) -> "Batch":
        return to_device(self, device)


@dataclass
class Collator:
    codec: Codec  # the student's
    aligner: TokenAligner
    member_index: Mapping[int, int]
    max_tokens: int  # in one pass
    sampled: bool

    def align(self, variations: Sequence[Variation], rng: random.Random | None = None) -> list[AlignedExample]:
        prompts = self.codec.examples([completion.conversation._replace(answer="") for completion, *_ in variations])
        return [
            self._aligned(variation, prompt, rng)
            for variation, (prompt, _) in zip(variations, prompts, strict=True)
            if self.aligner.can_write(variation.completion.ids)
        ]

    def _aligned(self, variation: Variation, prompt: list[int], rng: random.Random | None) -> AlignedExample:
        completion, prefilled, varied = variation
        sure = [self.sampled or prob > SURE_PROBABILITY for prob in completion.probs]
        steps = self.aligner.align(completion.ids, sure, prefilled, None if self.sampled else rng)
        plain = [self.aligner.plain[piece] for piece in completion.ids]
        teacher = Example([*self.aligner.without_macros(prompt), *plain[:prefilled]], plain[prefilled:])
        student = Example([*prompt, *plain[:prefilled]], [step.token for step in steps])
        pending = self.aligner.pending(completion.ids, steps)
        steps = [step._replace(position=step.position - prefilled) for step in steps]
        return AlignedExample(teacher, student, steps, sure[prefilled:], varied, pending)

    def batches(self, examples: Sequence[AlignedExample]) -> Iterator[Batch]:
        for indices in microbatches([example.teacher for example in examples], self.max_tokens):
            yield self.collate([examples[index] for index in indices])

    def collate(self, examples: Sequence[AlignedExample]) -> Batch:
        teacher_positions: list[int] = []
        unscored_positions = set[int]()
        match_lengths = np.zeros((sum(len(example.steps) for example in examples), len(self.member_index)), np.int16)
        start = 0
        for example in examples:
            for step in example.steps:
                position = start + step.position
                for token, length in step.matches:
                    if token in self.member_index:
                        match_lengths[len(teacher_positions), self.member_index[token]] = length
                if example.varied:
                    unscored_positions.update(range(position + 1, position + step.matches[-1].length))
                teacher_positions.append(position)
            start += len(example.teacher.answer)
        return Batch(
            teacher=pack_one([example.teacher for example in examples]),
            student=pack_one([example.student for example in examples]),
            sure=torch.tensor([sure for example in examples for sure in example.sure]),
            unscored_positions=torch.tensor(sorted(unscored_positions), dtype=torch.long),
            teacher_positions=torch.tensor(teacher_positions),
            match_lengths=torch.from_numpy(match_lengths),
            pending=torch.tensor([pending for example in examples for pending in example.pending]),
        )
