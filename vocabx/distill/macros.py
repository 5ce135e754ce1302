"""Choose the macros that save most on the runs, when an answer is split by the longest match.

Every phrase that enough users' answers hold is a candidate. Those that too few answers would then use are struck out,
longest first, so that their parts get a chance. Last, the least useful go, until the cap holds and each pays
for its row.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import chain
from typing import NamedTuple

from vocabx.distill.align import Ids
from vocabx.distill.runs import Phrase, Runs

MAX_PIECES = 24  # in one macro
DROPPED_SHARE = 1 / 3  # of the excess in each round; the others' worth changes with those that go


class Macro(NamedTuple):
    pieces: Ids
    sources: int  # how many distinct users, or else requests, wrote it


def select_macros(
    runs: Runs, *, cap: int, min_sources: int, min_saving: float, is_allowed: Callable[[Ids], bool]
) -> list[Macro]:
    """`min_saving` is the price of a row of the head, in tokens over all the answers. The most used come first."""
    sources = _candidates(runs, min_sources)
    chosen = {phrase for phrase in sources if is_allowed(_flat(phrase))}
    while True:
        uses = _uses(runs, chosen)
        rare = [phrase for phrase, count in uses.items() if count < min_sources]
        if rare:
            longest = max(map(len, rare))
            chosen -= {phrase for phrase in rare if len(phrase) == longest}
            continue
        savings = {phrase: count * (_length(phrase, uses.keys() - {phrase}) - 1) for phrase, count in uses.items()}
        ranked = sorted(uses, key=lambda phrase: (savings[phrase], phrase))
        excess = max(len(ranked) - cap, sum(saving <= min_saving for saving in savings.values()))
        if not excess:
            return [Macro(_flat(phrase), len(sources[phrase])) for phrase, _ in uses.most_common()]
        chosen = set(ranked[max(1, int(DROPPED_SHARE * excess)) :])


def _candidates(runs: Runs, min_sources: int) -> dict[Phrase, set[int]]:
    """Each with its sources. They grow a word at a time, since a phrase is never commoner than its start."""
    found: dict[Phrase, set[int]] = {}
    places = [(run, start) for run in runs.uses for start in range(len(run))]
    for length in range(1, MAX_PIECES + 1):
        sources = defaultdict[Phrase, set[int]](set)
        places = [(run, start) for run, start in places if start + length <= len(run)]
        for run, start in places:
            sources[run[start : start + length]] |= runs.sources[run]
        common = {
            phrase: holders
            for phrase, holders in sources.items()
            if len(holders) >= min_sources and len(_flat(phrase)) <= MAX_PIECES
        }
        places = [(run, start) for run, start in places if run[start : start + length] in common]
        found |= {phrase: holders for phrase, holders in common.items() if len(_flat(phrase)) > 1}
    return found


def _uses(runs: Runs, macros: Collection[Phrase]) -> Counter[Phrase]:
    uses = Counter[Phrase]()
    for run, count in runs.uses.items():
        for phrase in _split(run, macros):
            if phrase in macros:
                uses[phrase] += count
    return uses


def _length(phrase: Phrase, macros: Collection[Phrase]) -> int:
    """In tokens."""
    return sum(1 if part in macros else len(part[0]) for part in _split(phrase, macros))


def _split(run: Phrase, macros: Collection[Phrase]) -> Iterator[Phrase]:
    """Into the longest macros, and single words."""
    start = 0
    while start < len(run):
        ends = range(min(len(run), start + MAX_PIECES), start + 1, -1)
        end = next((end for end in ends if run[start:end] in macros), start + 1)
        yield run[start:end]
        start = end


def _flat(phrase: Phrase) -> Ids:
    return tuple(chain.from_iterable(phrase))
