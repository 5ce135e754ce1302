"""Drop the base tokens that save less than their rows of the output head cost.

Every byte, every added token and the merges that kept tokens need all stay, so any text can be encoded, and text
made of kept tokens splits as before.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from vocabx.common.arrays import Flags, Floats
from vocabx.corpus.conversation import ANSWER
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import Edit
from vocabx.tokenizer.pipeline import SPACE_MARK
from vocabx.tokenizer.usage import Usage
from vocabx.vocabulary.cost import Tariff

# An odd split of a value to be copied risks the answer, not only a token, so such tokens are dropped less readily.
COPY_WEIGHT = 10
RANK_BANDS_PER_DOUBLING = 2


def essential_tokens(base: Base) -> set[str]:
    # Gemma's decoder turns its space mark back into a space before it joins fallback bytes, not after.
    fixed = {*base.family.byte_tokens, *base.added, *base.chat.named_tokens.values(), SPACE_MARK}
    return (fixed | {base.spec["model"]["unk_token"]}) & base.ids.keys()


def in_known_scripts(base: Base, words: Iterable[str]) -> set[str]:
    """A model copies a name that the logs lack only in the split that it knows, so the logs' scripts keep theirs."""
    known = _scripts("".join(words)) | {"LATIN"}
    return {token for token in base.tokens if _scripts(base.family.bytes_of(token).decode(errors="ignore")) <= known}


def _scripts(text: str) -> set[str]:
    return {unicodedata.name(character, "").partition(" ")[0] for character in set(text) if character.isalpha()}


def keeping(edit: Edit, kept: set[str]) -> Edit:
    merges = [pair for pair in edit.merges if pair[0] in kept and pair[1] in kept and pair[0] + pair[1] in kept]
    return replace(edit, tokens=[token for token in edit.tokens if token in kept], merges=merges)


def pruned(base: Base, edit: Edit, usage: Usage, tariff: Tariff, copied: set[str]) -> Edit:
    """`usage` is that of `edit` on training records, and `copied` the tokens of values that answers copy."""
    lone = edit.expected is not None and edit.expected.records == 1  # as a new passage's own words will be
    usage = usage.plus(edit.expected) if edit.expected else usage
    flows = usage.by_role @ tariff.by_role(rows=int((usage.records > 0).sum()))
    weights = np.where([token in copied for token in edit.tokens], COPY_WEIGHT, 1)
    flows += _unseen_flows(base, edit, usage.records == 0, flows * ((usage.records == 1) | lone) * weights)
    row_price = tariff.row(usage.by_role[:, ANSWER].sum())
    kept = essential_tokens(base) | copied | {token for token in edit.tokens if edit.adds(base, token)}
    last_merge = _last_merges(base, edit)

    # A dropped token's uses pass to its two parts, and a kept token needs them, so longer tokens go first.
    by_length: defaultdict[int, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for token, flow, seen in zip(edit.tokens, flows.tolist(), usage.records.tolist(), strict=True):
        if seen or flow >= row_price or token in kept:
            by_length[len(token)][token] = flow
    for length in range(max(by_length), 0, -1):
        for token, flow in by_length[length].items():
            if flow >= row_price:
                kept.add(token)
            for part in last_merge(token):
                by_length[len(part)][part] += 0 if token in kept else flow
                if token in kept:
                    kept.add(part)
    return keeping(edit, kept)


def _unseen_flows(base: Base, edit: Edit, unseen: Flags, lone_flows: Floats) -> Floats:
    """Good-Turing: unseen tokens of a kind will together be used as much as those of one record or passage alone."""
    kinds: dict[tuple[str, bool], int] = {}
    space = base.family.spelling(base.family.normalised(" "))
    keys = [(_shape(token.removeprefix(space)), token.startswith(space)) for token in edit.tokens]
    shapes = np.array([kinds.setdefault(key, len(kinds)) for key in keys])
    bands = (RANK_BANDS_PER_DOUBLING * np.log2(np.arange(len(unseen)) + 1)).astype(int)
    kind = bands * len(kinds) + shapes
    once = np.bincount(kind, lone_flows)
    return np.asarray(unseen * (once / np.maximum(np.bincount(kind, unseen), 1))[kind])


def _shape(token: str) -> str:
    """Roughly the script, and for ASCII the letter case."""
    first = token[:1]
    if first.isascii():
        return "lower" if first.islower() else "upper" if first.isupper() else "mark"
    return first if ord(first) < 0x180 else chr(ord(first) >> 8 << 8 if ord(first) < 0x3000 else 0x3000)


def _last_merges(base: Base, edit: Edit) -> Callable[[str], tuple[str, ...]]:
    ranks = {(left, right): rank for rank, (left, right) in enumerate(edit.merges)}
    merged = {left + right for left, right in edit.merges}

    @cache
    def last_merge(token: str) -> tuple[str, ...]:
        """The two parts from which BPE builds `token`; none if it does not."""
        parts = list(token) if token in merged else []
        while len(parts) > 2:
            rank, place = min((ranks.get(pair, len(ranks)), n) for n, pair in enumerate(pairwise(parts)))
            if rank == len(ranks):
                return ()
            parts[place : place + 2] = [parts[place] + parts[place + 1]]
        return tuple(parts) if tuple(parts) in ranks else ()

    return last_merge
