"""Score a model by likelihood, which needs no generation and compares across vocabularies."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from transformers import PreTrainedModel

from vocabx.common.arrays import Floats, Longs
from vocabx.corpus.conversation import Conversation
from vocabx.evaluation.intervals import ratio_interval
from vocabx.evaluation.results import Excess
from vocabx.model.load import attention_span
from vocabx.tokenizer.codec import Codec
from vocabx.training.loss import require_fit, token_losses
from vocabx.training.packing import Example, pack

ROW_TOKENS = 768


def answer_bits(model: PreTrainedModel, codec: Codec, conversations: Sequence[Conversation]) -> Floats:
    """What each answer and its end take, in the tokenizer's own split. Any other split's chance is left out."""
    return example_bits(model, [Example(*pair) for pair in codec.examples(conversations)])


@torch.no_grad()
def example_bits(model: PreTrainedModel, examples: Sequence[Example]) -> Floats:
    require_fit(model, examples)
    row_tokens = min(max(ROW_TOKENS, len(examples[0].prompt) + ROW_TOKENS // 4), attention_span(model))
    losses = torch.cat([token_losses(model.eval(), row) for row in pack(examples, row_tokens)])
    return np.array([own.sum().item() for own in losses.split([len(e.answer) for e in examples])]) / math.log(2)


def answer_bytes(conversations: Sequence[Conversation]) -> Longs:
    return np.array([len(conversation.answer.encode()) for conversation in conversations])


def per_byte(bits: Floats, conversations: Sequence[Conversation]) -> float:
    return round(float(bits.sum() / answer_bytes(conversations).sum()), 4)


def bits_per_byte(model: PreTrainedModel, codec: Codec, conversations: Sequence[Conversation]) -> float:
    return per_byte(answer_bits(model, codec, conversations), conversations)


def excess(bits: Floats, reference: Floats) -> Excess:
    low, high = (100 * bound - 100 for bound in ratio_interval(bits, reference))
    return Excess(percent=100 * bits.sum() / reference.sum() - 100, interval=(low, high))
