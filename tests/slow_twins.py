"""The compiled loops again, in plain Python. Property tests hold the two to the same results.

A record is a list of word ids, and a macro or a run is a tuple of them.
"""

from collections import Counter, defaultdict
from itertools import pairwise


def parse_price(records, token_prices, macros):
    """The price of the leftmost-longest parse. `token_prices` has one for each record."""
    total = 0.0
    for words, token_price in zip(records, token_prices, strict=True):
        position = 0
        while position < len(words):
            matches = [macro for macro in macros if starts_at(words, position, macro)]
            position += max(map(len, matches), default=1)
            total += token_price
    return total


def starts_at(words, position, run):
    return tuple(words[position : position + len(run)]) == run


def occurrences(records, run):
    """For each record, how often `run` stands in it, overlaps included."""
    return [sum(starts_at(words, position, run) for position in range(len(words))) for words in records]


def repeats(records, min_records, max_short_length):
    """Runs of two words or more in enough records. One longer than `max_short_length` must be maximal."""
    holders = defaultdict(set)
    words_before = defaultdict(set)
    words_after = defaultdict(set)
    for index, words in enumerate(records):
        for start in range(len(words)):
            for end in range(start + 2, len(words) + 1):
                run = tuple(words[start:end])
                holders[run].add(index)
                words_before[run].add(words[start - 1] if start else None)
                words_after[run].add(words[end] if end < len(words) else None)

    def is_maximal(run):
        return all(len(neighbours) > 1 or None in neighbours for neighbours in (words_before[run], words_after[run]))

    common = [run for run in holders if len(holders[run]) >= min_records]
    return {run for run in common if len(run) <= max_short_length or is_maximal(run)}


def pair_gains(sequences, weights):
    gains = Counter()
    for symbols, weight in zip(sequences, weights, strict=True):
        for pair in pairwise(symbols):
            gains[pair] += weight
    return gains


def apply_merge(symbols, left, right):
    merged = []
    for symbol in symbols:
        if merged and (merged[-1], symbol) == (left, right):
            merged[-1] = left + right
        else:
            merged.append(symbol)
    return merged
