"""Whether the probe works on a model at all, so that finding nothing in a language says something of the language."""

import random
import re
from dataclasses import replace
from typing import NamedTuple

import torch

from vocabx.config.sections.research import Probe
from vocabx.model.probe import Prober, Question
from vocabx.tokenizer.base import Base

TOKENS = 20
WHOLE_WORD = re.compile(b" [a-z]{3,}")
# The two of a pair end alike, so a state that holds only its last token cannot tell them apart.
PAIRS = (
    *(("unhappiness", "clumsiness"), ("snowflakes", "cornflakes"), ("seashells", "eggshells")),
    *(("toothbrushes", "paintbrushes"), ("gooseberries", "elderberries"), ("lighthouses", "farmhouses")),
    *(("dragonflies", "fireflies"), ("snowstorms", "sandstorms"), ("carelessly", "hopelessly")),
    ("shoemakers", "watchmakers"),
)
MIN_READ, MIN_REBUILT, MAX_MISTAKEN = 0.5, 0.25, 0.05  # shares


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
            "read tokens back from their own rows": 0 < self.tokens_read >= MIN_READ * self.tokens,
            "rebuild split English words": self.english_rebuilt >= MIN_REBUILT * self.english,
            "tell one word's state from another's": self.english_mistaken <= MAX_MISTAKEN * self.english,
        }
        return [name for name, passed in checks.items() if not passed]


def checked(prober: Prober, base: Base, options: Probe) -> tuple[Prober, Controls]:
    """The prober to use. With `probe.mapped: auto`, raw states are shown unless they fail and mapped ones do better."""
    tokens, tried = _read_back(prober), []
    for mapped in (False, True) if options.mapped == "auto" else (options.mapped,):
        own = replace(prober, mapped=mapped)
        tried.append((own, controls := Controls(*tokens, *_english(own, base), mapped)))
        if not controls.failures:
            return own, controls
    return max(tried, key=lambda pair: pair[1].english_rebuilt - pair[1].english_mistaken)


def _read_back(prober: Prober) -> tuple[int, int]:
    words = [token for token, spelling in enumerate(prober.spellings) if WHOLE_WORD.fullmatch(spelling)]
    if not (tokens := random.Random(0).sample(words, min(TOKENS, len(words)))):
        return 0, 0
    wanted = [prober.spellings[token].strip() for token in tokens]
    rows = prober.model.get_input_embeddings()(torch.tensor(tokens, device=prober.model.device))
    return len(tokens), sum(map(bytes.startswith, prober.repeated(rows, [[text] for text in wanted]), wanted))


def _english(prober: Prober, base: Base) -> tuple[int, int, int]:
    def split(word: str) -> tuple[int, ...]:
        """A large vocabulary holds some of them whole."""
        ids, middle = base.ids_within(f" {word}"), len(word) // 2
        return tuple(ids if ids[1:] else base.ids_within(f" {word[:middle]}") + base.ids_within(word[middle:]))

    words = {split(word): (word.encode(), other.encode()) for pair in PAIRS for word, other in (pair, pair[::-1])}
    found = [text == words[ids][0] for text, ids, _ in prober.sightings([Question(*own) for own in words.items()])]
    return len(words), found.count(True), found.count(False)
