"""Which texts each step of a byte stage trains on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from vocabx.bytelevel.symbols import Text, grouped, shuffled
from vocabx.config.params import Bytes


class Step(NamedTuple):
    texts: Sequence[Text]
    known: bool  # whether they are in the language that the base knows


def plan(new: Sequence[Text], known: Sequence[Text], share: float, steps: int, options: Bytes, name: str) -> list[Step]:
    """`share` of the steps, spread evenly, are on the `new` texts. They stop at `max_epochs` of the main corpus."""
    epoch = len(grouped(new if share else known, options.batch_bytes)) / (share or 1)
    steps = min(steps, math.ceil(options.max_epochs * epoch))
    streams = [shuffled(texts, options.batch_bytes, f"{options.seed} {name}") for texts in (new, known)]
    turns = (math.ceil((step + 1) * share) == math.ceil(step * share) for step in range(steps))
    return [Step(next(streams[is_known]), is_known) for is_known in turns]
