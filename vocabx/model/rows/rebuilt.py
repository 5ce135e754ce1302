"""Start a token from the hidden state in which the model has rebuilt it from its pieces.

Tokens2Words looks at the token alone. FragMend also looks at it as the end of longer beginnings of words. The state is
turned into rows by its layer's orthogonal maps. A token that no layer rebuilds starts at its pieces' mean.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import torch

from vocabx.model.probe import Prober, Question, Sighting
from vocabx.model.rows.mixtures import mean
from vocabx.model.rows.start import Rows, Start

HOSTS = 2  # words that FragMend looks into for one token
MAX_HOST_TOKENS = 4  # of the new vocabulary, before the token


def tokens2words(start: Start) -> Rows:
    alone = _alone(start)
    known = {(sighting.text, sighting.ids) for sighting in start.sightings}
    asked = [question for question in alone if (question.texts[0], question.ids) not in known]
    wanted = {(question.texts[0], question.ids) for question in alone}
    found = [*start.sightings, *start.prober.sightings(asked)]
    return _rows(start, [sighting for sighting in found if (sighting.text, sighting.ids) in wanted])


def fragmend(start: Start) -> Rows:
    known = {sighting.text for sighting in start.sightings}
    asked = [question for question in (*_alone(start), *_hosted(start)) if question.texts[0] not in known]
    return _rows(start, [*start.sightings, *start.prober.sightings(asked)])


def _alone(start: Start) -> list[Question]:
    return [Question(own := tuple(start.pieces[number]), (start.prober.spelled(own),)) for number in start.new_ids]


def _hosted(start: Start) -> Iterable[Question]:
    """Each new token at the end of the commonest beginnings of words that lead up to it."""
    spellings = [start.prober.spelled(own) for own in start.pieces]
    hosts = defaultdict[int, Counter[tuple[int, ...]]](Counter)
    for ids in start.read():
        first = 0
        for place, token in enumerate(ids):
            if _opens_word(spellings[token]):
                first = place
            elif len(start.pieces[token]) > 1 and 0 < place - first <= MAX_HOST_TOKENS:
                hosts[token][tuple(ids[first : place + 1])] += 1
    for token, own in hosts.items():
        for host, _ in own.most_common(HOSTS):
            yield Question(tuple(piece for part in host for piece in start.pieces[part]), (spellings[token],))


def _opens_word(spelling: bytes) -> bool:
    return spelling[:1].isascii() and not spelling[:1].isalpha()


def _rows(start: Start, sightings: Sequence[Sighting]) -> Rows:
    slots = {start.prober.spelled(start.pieces[number]): slot for slot, number in enumerate(start.new_ids)}
    by_slot = defaultdict(list)
    for sighting in sorted((own for own in sightings if own.text in slots), key=lambda own: own.layer):
        if start.options.reduce == "mean" or slots[sighting.text] not in by_slot:
            by_slot[slots[sighting.text]].append(sighting)
    print(f"The model rebuilds {len(by_slot):,} of the {len(slots):,} new tokens; the others start at the mean.")
    rows = mean(start)
    ends = _mapped(start.prober, [sighting for own in by_slot.values() for sighting in own])
    for slot, own in by_slot.items():
        for table, mapped in zip(rows, torch.stack(list(islice(ends, len(own))), dim=1), strict=True):
            table[slot] = torch.nn.functional.normalize(mapped.mean(0), dim=0) * mapped[0].norm()
    return rows


def _mapped(prober: Prober, sightings: Sequence[Sighting]) -> Iterator[torch.Tensor]:
    """The input row and the output row that each sighting gives."""
    layers = (sighting.layer for sighting in sightings)
    for states in prober.states([sighting.ids for sighting in sightings]):
        for own in torch.stack([prober.as_rows(states, end) for end in (0, 1)], dim=2).cpu():
            yield own[next(layers)]
