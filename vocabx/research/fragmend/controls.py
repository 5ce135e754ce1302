"""Whether the probe works on a model at all, so that finding nothing in a language says something of the language."""

import random
import re
from dataclasses import replace
from typing import NamedTuple

import torch

from vocabx.config.sections.research import Probe
from vocabx.research.fragmend.probe import Prober, Query
from vocabx.tokenizer.base import Base

NUM_TOKENS = 20
WHOLE_WORD = re.compile(b" [a-z]{3,}")
# The two of a pair end alike, so a state that holds only its last token cannot tell them apart.
WORD_PAIRS = (
    ("unhappiness", "clumsiness"),
    ("snowflakes", "cornflakes"),
    ("seashells", "eggshells"),
    ("toothbrushes", "paintbrushes"),
    ("gooseberries", "elderberries"),
    ("lighthouses", "farmhouses"),
    ("dragonflies", "fireflies"),
    ("snowstorms", "sandstorms"),
    ("carelessly", "hopelessly"),
    ("shoemakers", "watchmakers"),
)
MIN_READ_SHARE = 0.5
MIN_REBUILT_SHARE = 0.25
MAX_MISTAKEN_SHARE = 0.05


class Controls(NamedTuple):
    tokens: int
    tokens_read: int  # from their own rows
    english: int  # split words
    english_rebuilt: int
    english_mistaken: int  # "rebuilt" from the state of the other word of the pair
    mapped: bool

    @property
    def failures(self) -> list[str]:
        checks = {
            "read tokens back from their own rows": self.tokens_read >= max(1, MIN_READ_SHARE * self.tokens),
            "rebuild split English words": self.english_rebuilt >= MIN_REBUILT_SHARE * self.english,
            "tell one word's state from another's": self.english_mistaken <= MAX_MISTAKEN_SHARE * self.english,
        }
        return [name for name, passed in checks.items() if not passed]


class CheckedProber(NamedTuple):
    prober: Prober
    controls: Controls


def run_controls(prober: Prober, base: Base, options: Probe) -> CheckedProber:
    """With `probe.mapped: auto`, the prober shows raw states unless they fail and mapped ones do better."""
    tokens = _whole_word_tokens(prober)
    tokens_read = _count_read_back(prober, tokens)
    queries = _english_queries(base)
    true_word = {query.ids: query.texts[0] for query in queries}
    trials = []
    for mapped in (False, True) if options.mapped == "auto" else (options.mapped,):
        candidate = replace(prober, mapped=mapped)
        is_right = [hit.text == true_word[hit.ids] for hit in candidate.probe(queries)]
        controls = Controls(
            tokens=len(tokens),
            tokens_read=tokens_read,
            english=len(queries),
            english_rebuilt=is_right.count(True),
            english_mistaken=is_right.count(False),
            mapped=mapped,
        )
        trials.append(CheckedProber(candidate, controls))
        if not controls.failures:
            return trials[-1]
    return max(trials, key=lambda trial: trial.controls.english_rebuilt - trial.controls.english_mistaken)


def _whole_word_tokens(prober: Prober) -> list[int]:
    tokens = [token for token, text in enumerate(prober.token_bytes) if WHOLE_WORD.fullmatch(text)]
    return random.Random(0).sample(tokens, min(NUM_TOKENS, len(tokens)))


def _count_read_back(prober: Prober, tokens: list[int]) -> int:
    if not tokens:
        return 0
    words = [prober.token_bytes[token].strip() for token in tokens]
    rows = prober.model.get_input_embeddings()(torch.tensor(tokens, device=prober.model.device))
    outputs = prober.decode_states(rows, [[word] for word in words])
    return sum(output.startswith(word) for output, word in zip(outputs, words, strict=True))


def _english_queries(base: Base) -> list[Query]:
    """Each word's state is asked for the word, and then for its partner."""
    return [
        Query(_in_pieces(base, word), (word.encode(), partner.encode()))
        for pair in WORD_PAIRS
        for word, partner in (pair, pair[::-1])
    ]


def _in_pieces(base: Base, word: str) -> tuple[int, ...]:
    ids = base.ids_within(f" {word}")
    if len(ids) > 1:
        return tuple(ids)
    middle = len(word) // 2  # a large vocabulary holds some of the words whole
    return tuple(base.ids_within(f" {word[:middle]}") + base.ids_within(word[middle:]))
