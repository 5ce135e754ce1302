"""The five miners. Each proposes the runs of words of one kind that recur in a shard."""

from collections.abc import Callable

from vocabx.vocabulary.candidates.miners.repeats import phrases, structures
from vocabx.vocabulary.candidates.miners.units import lines, long_words, sentences
from vocabx.vocabulary.candidates.miners.view import Found, View

Miner = Callable[[View], Found]

# A run that several miners find is credited to the first.
MINERS: dict[str, Miner] = {
    "words": long_words,
    "lines": lines,
    "sentences": sentences,
    "structures": structures,
    "phrases": phrases,
}
