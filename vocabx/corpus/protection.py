"""Tell which parts of a request new tokens must leave alone: decisions, and text that the answer copies."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vocabx.common.errors import VocabxError
from vocabx.config.sections.protect import Protect
from vocabx.corpus.chat import Prompt, Span
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.copies import places_of
from vocabx.corpus.fields import Value, values_of

SURVEYED_RECORDS = 5000
MAX_DECISION_VALUES = 200
MIN_USES_PER_VALUE = 3
MAX_LABEL_CHARACTERS = 100
COPIED_FIELD_SHARE = 0.8  # a field that is copied so often is no decision
EXTRACTED_SHARE = 0.25  # with `protect.copies: values`, one that is copied less often is left alone
NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


class Protected(NamedTuple):
    decisions: list[Value]
    copied: list[Span]  # values of the answer that the prompt holds
    sources: list[Span]  # where the prompt holds them, and a system prompt that keeps its split
    free: list[Span]  # other values, which may quote the prompt in part


@dataclass(frozen=True)
class Protection:
    decisions: frozenset[str]
    envelope: frozenset[str]  # fields whose value is fixed by its position
    copies: bool
    numbers: bool
    system: bool = False
    stops: Sequence[str] = ()
    extracted: frozenset[str] | None = None  # if given, `copies` holds for the whole values of these fields alone

    def spans(self, prompt: Prompt, answer: str) -> Protected:
        found = Protected([], [], [(0, prompt.system_end)] if self.system else [], [])
        if not (self.decisions or (self.copies and self.extracted != frozenset())):
            return found
        values = [value for value in values_of(answer) if value.text and value.field not in self.envelope]
        found.decisions.extend(value for value in values if value.field in self.decisions)
        others = [value for value in values if self.copies and value.field not in self.decisions]
        others = [value for value in others if self.extracted is None or value.field in self.extracted]
        copied = set[str]()
        for within in prompt.contents if others else ():
            for text, sources in places_of({value.text for value in others}, prompt.text, within).items():
                found.sources.extend(sources)
                if sources:
                    copied.add(text)
        for value in others:
            (found.copied if value.text in copied else found.free).append((value.start, value.end))
        return found if self.extracted is None else found._replace(free=[])


@dataclass
class _Survey:
    """What one field holds over the records."""

    uses: int = 0
    copied: int = 0
    by_position: defaultdict[tuple[str | int, ...], set[str]] = field(default_factory=lambda: defaultdict(set))

    @property
    def fixed(self) -> bool:
        return self.uses >= MIN_USES_PER_VALUE and all(len(values) == 1 for values in self.by_position.values())

    @property
    def extracted(self) -> bool:
        """A field that comes once or twice may be no more than a sentence with a colon."""
        return self.uses >= MIN_USES_PER_VALUE and self.copied >= EXTRACTED_SHARE * self.uses

    def decides(self, *, scores_only: bool) -> bool:
        values = set[str]().union(*self.by_position.values())
        few = len(values) <= min(MAX_DECISION_VALUES, self.uses / MIN_USES_PER_VALUE)
        labels = few and not scores_only and max(map(len, values)) <= MAX_LABEL_CHARACTERS
        scores = all(map(NUMBER.fullmatch, values))
        return (labels or scores) and not self.fixed and self.copied < COPIED_FIELD_SHARE * self.uses


def find_protection(conversations: Iterable[Conversation], options: Protect) -> Protection:
    surveys: defaultdict[str, _Survey] = defaultdict(_Survey)
    for context, answer in conversations if options.decisions or options.copies else ():
        request = "\n".join(message.content for message in context if message.role != "system")
        values = values_of(answer)
        sources = places_of({value.text for value in values}, request, (0, len(request)))
        for value in values:
            survey = surveys[value.field]
            survey.uses += 1
            survey.copied += bool(sources.get(value.text))
            survey.by_position[value.path].add(value.text)
    if isinstance(options.decisions, list):
        decisions = {name for wanted in options.decisions for name in _named(wanted, list(surveys))}
    else:
        decisions = {
            name for name, survey in surveys.items() if survey.decides(scores_only=options.decisions == "scores")
        }
    envelope = {name for name, survey in surveys.items() if survey.fixed} - decisions
    numbers = bool(options.decisions or options.copies) if options.numbers == "auto" else options.numbers
    extracted = frozenset(name for name, survey in surveys.items() if survey.extracted)
    return Protection(
        decisions=frozenset(decisions),
        envelope=frozenset(envelope),
        copies=bool(options.copies),
        numbers=numbers,
        system=options.system is True,
        stops=options.stops,
        extracted=extracted if options.copies == "values" else None,
    )


def _named(wanted: str, fields: Sequence[str]) -> list[str]:
    named = [name for name in fields if f".{name}".endswith(f".{wanted}")]
    if named:
        return named
    raise VocabxError(
        f"protect.decisions names the field {wanted!r}, which the answers lack; "
        f"choose from {', '.join(sorted(fields)[:50])}"
    )
