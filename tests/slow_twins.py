"""The compiled loops again, in plain Python. Property tests hold the two to the same results."""

from collections import Counter, defaultdict


def parse_price(records, prices, macros):
    """The price of the leftmost-longest parse. `prices` has one for each record."""
    total = 0.0
    for words, price in zip(records, prices, strict=True):
        while words:
            words = words[max((len(m) for m in macros if tuple(words[: len(m)]) == m), default=1) :]
            total += price
    return total


def occurrences(records, run):
    """For each record, how often `run` stands in it, overlaps included."""
    return [sum(tuple(words[start : start + len(run)]) == run for start in range(len(words))) for words in records]


def repeats(records, min_records, short):
    """Runs of two words or more in enough records. One longer than `short` must be maximal."""
    holders, before, after = defaultdict(set), defaultdict(set), defaultdict(set)
    for number, words in enumerate(records):
        for start in range(len(words)):
            for end in range(start + 2, len(words) + 1):
                run = tuple(words[start:end])
                holders[run].add(number)
                before[run].add(words[start - 1] if start else None)
                after[run].add(words[end] if end < len(words) else None)

    def maximal(run):
        return all(len(side) > 1 or None in side for side in (before[run], after[run]))

    return {run for run in holders if len(holders[run]) >= min_records and (len(run) <= short or maximal(run))}


def pair_gains(sequences, weights):
    gains = Counter()
    for symbols, weight in zip(sequences, weights, strict=True):
        for pair in zip(symbols, symbols[1:], strict=False):  # noqa: RUF007
            gains[pair] += weight
    return gains


def merged(symbols, left, right):
    result = []
    for symbol in symbols:
        if result and (result[-1], symbol) == (left, right):
            result[-1] = left + right
        else:
            result.append(symbol)
    return result
