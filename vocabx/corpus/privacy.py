"""Find personal details and secrets, of which no new token may hold any part. In doubt, text counts as one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_letters, digits
from typing import Self

import regex

from vocabx.common.errors import VocabxError
from vocabx.config.sections.protect import Protect
from vocabx.corpus.chat import Span
from vocabx.corpus.credentials import credential_spans
from vocabx.corpus.escapes import unescaped
from vocabx.corpus.private_patterns import private_patterns

PATTERN_SECONDS = 5  # for one text
RANDOM_CHUNK = 3.5  # characters; a key changes between digits and letter cases more often than a name does
PLAIN_KEY = 32  # letters and digits in a row
# An address is found from its @ outwards, which is much quicker than trying every word.
DOMAIN = regex.compile(r"[@＠][\w-]+(?:\.[\w-]+)+")
MAILBOX = regex.compile(r"(?r)[\w.%+'-]{1,64}")
# Seven digits or more, however grouped: phones and cards, and also account numbers, IP addresses and dates.
LONG_NUMBER = re.compile(r"\d(?:[ \xa0\xb7\u2009-\u2015\u202f\u2212\u3000\u30fb\u30fc\uff0d./()_-]{0,3}+\d){6,}")
# Between other marks, such as commas and line breaks, only a card's groups are not a list of numbers.
CARD = re.compile(r"\d\d\d\d(?:\W{1,3}\d{4}){3}|\d\d\d\d\W{1,3}\d{6}\W{1,3}\d{5}")
DOTTED_KEY = re.compile(r"[\w.~-]{4}Q~[\w.~-]{16,}")  # Microsoft Entra's client secrets
KEY_LENGTH = 16
# Keys are looked for in a copy of the text that has an x for each character that a key may hold.
KEY_SHADOW = bytes(ord("x" if chr(code) in f"{ascii_letters}{digits}_+/=-" else " ") for code in range(256))
LONG_RUN = re.compile(b"x" * KEY_LENGTH + b"x*")
KEY_PREFIX = regex.compile(r"(?<![A-Za-z])(?:[spr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox\w-|hf_|AKIA|ASIA|AIza|eyJ)")
CHUNK = regex.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
UNBROKEN = regex.compile(f"[A-Za-z0-9]{{{KEY_LENGTH},}}")


@dataclass(frozen=True)
class Screen:
    built_in: bool
    patterns: Sequence[str]

    @classmethod
    def of(cls, options: Protect) -> Self:
        return cls(options.personal, [*options.patterns, *private_patterns(options)])

    def masked(self, text: str) -> str:
        characters = list(text)
        for start, end in self.spans(text):
            characters[start:end] = "•" * (end - start)
        return "".join(characters)

    @cached_property
    def _compiled(self) -> list[regex.Pattern]:
        return [regex.compile(pattern) for pattern in self.patterns]

    def spans(self, text: str) -> list[Span]:
        if not (self.built_in or self.patterns):
            return []
        found = self._spans(text)
        if plain := unescaped(text):
            found += map(plain.original, self._spans(plain.text))
        return found

    def _spans(self, text: str) -> list[Span]:
        found = list(_built_in(text)) if self.built_in else []
        for pattern in self._compiled:
            try:
                found += [match.span() for match in pattern.finditer(text, timeout=PATTERN_SECONDS) if match[0]]
            except TimeoutError:
                raise VocabxError(
                    f"the pattern {pattern.pattern} took over {PATTERN_SECONDS} s on one record; simplify it"
                ) from None
        return found


def _built_in(text: str) -> Iterator[Span]:
    if "@" in text or "＠" in text:
        for domain in DOMAIN.finditer(text):
            if mailbox := MAILBOX.match(text, 0, domain.start()):
                yield mailbox.start(), domain.end()
    for number in LONG_NUMBER.finditer(text):
        start = number.start()
        if text.endswith(("+", "("), 0, start):
            start -= 1
        yield start, number.end()
    yield from (card.span() for card in CARD.finditer(text))
    if "Q~" in text:
        yield from (key.span() for key in DOTTED_KEY.finditer(text))
    shadow = text.encode("ascii", "replace").translate(KEY_SHADOW)
    yield from (run.span() for run in LONG_RUN.finditer(shadow) if _key_like(text[run.start() : run.end()]))
    yield from credential_spans(text)


def _key_like(run: str) -> bool:
    if KEY_PREFIX.search(run):
        return True
    if any(len(part) >= PLAIN_KEY or not part.isalpha() for part in UNBROKEN.findall(run)):
        return True
    chunks = CHUNK.findall(run)
    mixed = any(map(str.isdigit, chunks)) or not (run.islower() or run.isupper())
    return mixed and sum(map(len, chunks)) < RANDOM_CHUNK * len(chunks)
