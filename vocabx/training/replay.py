"""Learn labels, and meanwhile go on giving the base's chances to text that the base wrote itself."""

from collections.abc import Sequence

import torch
from transformers import PreTrainedModel

from vocabx.corpus.taught import Answer
from vocabx.training.distill import divergences
from vocabx.training.packing import Example, Row
from vocabx.training.targets import TaughtExample, Translator, taught_examples, with_labels

WEIGHT = 4  # of a replayed token beside a label's; its loss starts at 0, so it only holds back


def with_replay(labelled: Sequence[Example], translator: Translator, replayed: Sequence[Answer]) -> list[TaughtExample]:
    return with_labels(taught_examples(translator, replayed, 0), labelled, 1 / WEIGHT)


def replay_losses(model: PreTrainedModel, row: Row) -> torch.Tensor:
    return WEIGHT * divergences(model, row)
