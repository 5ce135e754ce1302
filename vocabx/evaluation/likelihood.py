"""Score a model by likelihood, which needs no generation and compares across vocabularies."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from vocabx.common.arrays import Floats, Longs
from vocabx.corpus.conversation import Conversation
from vocabx.evaluation.intervals import draws, interval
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


def bits_per_byte(model: PreTrainedModel, codec: Codec, conversations: Sequence[Conversation]) -> float:
    return round(float(answer_bits(model, codec, conversations).sum() / answer_bytes(conversations).sum()), 4)


def excess(bits: Floats, reference: Floats) -> dict[str, Any]:
    """How many percent more bits the same records take, with a paired interval."""
    drawn = draws(len(bits))
    return {
        "percent": round(float(100 * bits.sum() / reference.sum() - 100), 2),
        "interval": interval(100 * bits[drawn].sum(axis=1) / reference[drawn].sum(axis=1) - 100),
    }
