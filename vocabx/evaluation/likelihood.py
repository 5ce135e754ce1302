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
    """What each answer and its end take, in the tokenizer's own split. Any other split's probability is left out."""
    return example_bits(model, [Example(prompt, answer) for prompt, answer in codec.examples(conversations)])


@torch.no_grad()
def example_bits(model: PreTrainedModel, examples: Sequence[Example]) -> Floats:
    require_fit(model, examples)
    losses = torch.cat([token_losses(model.eval(), row) for row in pack(examples, row_tokens_for(model, examples))])
    by_answer = losses.split([len(example.answer) for example in examples])
    return np.array([answer_losses.sum().item() for answer_losses in by_answer]) / math.log(2)


def row_tokens_for(model: PreTrainedModel, examples: Sequence[Example]) -> int:
    """A packed row has room for more than one prompt's opening, but never passes a sliding window."""
    return min(max(ROW_TOKENS, len(examples[0].prompt) + ROW_TOKENS // 4), attention_span(model))


def answer_bytes(conversations: Sequence[Conversation]) -> Longs:
    return np.array([len(conversation.answer.encode()) for conversation in conversations])


def per_byte(bits: Floats, conversations: Sequence[Conversation]) -> float:
    return round(float(bits.sum() / answer_bytes(conversations).sum()), 4)


def bits_per_byte(model: PreTrainedModel, codec: Codec, conversations: Sequence[Conversation]) -> float:
    return per_byte(answer_bits(model, codec, conversations), conversations)


def excess(bits: Floats, reference: Floats) -> Excess:
    low, high = (100 * bound - 100 for bound in ratio_interval(bits, reference))
    return Excess(percent=100 * bits.sum() / reference.sum() - 100, interval=(low, high))
