"""Which texts each training step takes."""

import math
import random
from collections.abc import Iterator, Sequence

from vocabx.config.sections.research import Bytes
from vocabx.research.kazbyte.symbols import Text, group_by_length


def plan_steps(
    new: Sequence[Text], known: Sequence[Text], new_share: float, max_steps: int, options: Bytes, stage: str
) -> list[list[Text]]:
    """`new_share` of the steps, spread evenly, are on the `new` texts. They stop at `max_epochs` of the main corpus."""
    if new_share:
        steps_per_epoch = len(group_by_length(new, options.batch_bytes)) / new_share
    else:
        steps_per_epoch = len(group_by_length(known, options.batch_bytes))
    seed = f"{options.seed} {stage}"
    new_batches = _shuffled_batches(new, options.batch_bytes, seed)
    known_batches = _shuffled_batches(known, options.batch_bytes, seed)
    steps = []
    for step in range(min(max_steps, math.ceil(options.max_epochs * steps_per_epoch))):
        is_new = math.ceil((step + 1) * new_share) > math.ceil(step * new_share)
        steps.append(next(new_batches if is_new else known_batches))
    return steps


def _shuffled_batches(texts: Sequence[Text], batch_bytes: int, seed: str) -> Iterator[list[Text]]:
    """Epoch after epoch, without end."""
    rng = random.Random(seed)
    while texts:
        texts = rng.sample(texts, len(texts))
        groups = group_by_length(texts, batch_bytes)
        for group in rng.sample(groups, len(groups)):
            yield [texts[index] for index in group]
