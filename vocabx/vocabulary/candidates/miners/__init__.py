"""The five miners. Each proposes the runs of words of one kind that recur in a shard."""

from collections.abc import Callable

from vocabx.vocabulary.candidates.miners.repeats import phrases, structures
from vocabx.vocabulary.candidates.miners.shard import Shard
from vocabx.vocabulary.candidates.miners.suffixes import Runs
from vocabx.vocabulary.candidates.miners.units import lines, long_words, sentences

Miner = Callable[[Shard], Runs]

# A run that several miners find is credited to the first.
MINERS: dict[str, Miner] = {
    "words": long_words,
    "lines": lines,
    "sentences": sentences,
    "structures": structures,
    "phrases": phrases,
}
