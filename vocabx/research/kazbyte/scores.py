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
from vocabx.research.kazbyte.symbols import Batch, Text, batches_of, group_by_length

BATCH_BYTES = 4096


@torch.no_grad()
def byte_bits(model: ByteModel | Patcher, conversations: Sequence[Conversation]) -> Floats:
    """What each answer and its end take."""
    module_with_dropout = model.adapter if isinstance(model, ByteModel) else model
    module_with_dropout.eval()
    texts = [Text.of(conversation) for conversation in conversations]
    nats = np.zeros(len(texts))
    for indices in group_by_length(texts, BATCH_BYTES):
        batch = Batch.of([texts[index] for index in indices], model.device)
        with mixed_precision(model.device):
            logits = model.logits(batch)
        nats[indices] = cross_entropy(logits.float().mT, batch.labels, reduction="none").sum(1).cpu().numpy()
    return nats / math.log(2)


def count_patches(patcher: Patcher, conversations: Sequence[Conversation]) -> int:
    """The positions that the body takes to read them."""
    texts = [Text.of(conversation) for conversation in conversations]
    batches = batches_of(texts, BATCH_BYTES, patcher.device)
    return sum(int(patcher.patch_ends(batch.symbols, {})[batch.mask].sum()) for batch in batches)
