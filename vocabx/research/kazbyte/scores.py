"""Score byte models on the same text, and by the same rule, as models of tokens: an answer's end counts too."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from vocabx.common.arrays import Floats
from vocabx.corpus.conversation import Conversation
from vocabx.model.load import mixed_precision
from vocabx.research.kazbyte.model import ByteModel
from vocabx.research.kazbyte.patcher import Patcher
from vocabx.research.kazbyte.symbols import Batch, Text, grouped

BATCH_BYTES = 4096


@torch.no_grad()
def byte_bits(model: ByteModel | Patcher, conversations: Sequence[Conversation]) -> Floats:
    """What each answer and its end take."""
    (model.adapter if isinstance(model, ByteModel) else model).eval()
    texts, nats = [Text.of(own) for own in conversations], np.zeros(len(conversations))
    for group in grouped(texts, BATCH_BYTES):
        batch = Batch.of([texts[number] for number in group], model.device)
        with mixed_precision(model.device):
            logits = model.logits(batch)
        nats[group] = cross_entropy(logits.float().mT, batch.labels, reduction="none").sum(1).cpu().numpy()
    return nats / math.log(2)


def positions(patcher: Patcher, conversations: Sequence[Conversation]) -> int:
    """How many the body takes to read them."""
    texts = [Text.of(own) for own in conversations]
    batches = (Batch.of([texts[number] for number in group], patcher.device) for group in grouped(texts, BATCH_BYTES))
    return sum(int(patcher.ends(batch.symbols, {})[batch.real].sum()) for batch in batches)
