"""Have the base write text of its own, each time after a random word of its vocabulary, for `finetune.replay_share`."""

import random
from collections.abc import Iterator
from pathlib import Path

import torch

from vocabx.common.progress import tracked
from vocabx.distill.teacher import Teacher
from vocabx.serving.greedy import decode_greedily
from vocabx.tokenizer.codec import Codec
from vocabx.training.packing import Example
from vocabx.training.replay import ReplayedExample, replayed

MAX_TOKENS = 96
BATCH_SIZE = 64


def sample_replay(base_folder: Path, codec: Codec, count: int) -> Iterator[ReplayedExample]:
    """In the ids of `codec`, which must have all of the base's tokens."""
    base = Teacher(base_folder)
    tokenizer = base.codec.tokenizer
    base_ids = range(tokenizer.get_vocab_size())
    new_ids = torch.tensor([codec.tokenizer.token_to_id(tokenizer.id_to_token(token) or "") or 0 for token in base_ids])
    spellings = tokenizer.decode_batch([[token] for token in base_ids])
    words = [token for token in base_ids if spellings[token].strip().isalpha()] or base_ids
    rng = random.Random(0)
    prompts = [[base.codec.start_id, rng.choice(words)] for _ in range(count)]
    starts = range(0, count, BATCH_SIZE)
    for start in tracked(starts, "writing text to replay", len(starts)):
        torch.manual_seed(start)
        batch = prompts[start : start + BATCH_SIZE]
        written = decode_greedily(base.model, batch, base.eos_token_ids, MAX_TOKENS, temperature=1).answers
        for (start_id, word), ids in zip(batch, written, strict=True):
            known = [token for token in (word, *ids) if token in base_ids]  # the head may have spare rows
            yield replayed(base.model, Example([start_id], known), new_ids)
