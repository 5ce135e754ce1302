"""Drop the base tokens that save less than their rows of the output head cost.

Every byte, every added token and the merges that kept tokens need all stay, so any text can be encoded, and text
made of kept tokens splits as before. A token's *value* is the summed price of its uses: without it, each use takes at
least one more token.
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
from vocabx.vocabulary.cost import CostModel

# An odd split of a value to be copied risks the answer, not only a token, so such tokens are dropped less readily.
COPY_WEIGHT = 10
RANK_BANDS_PER_DOUBLING = 2
END_OF_BYTE_SYMBOLS = 0x180
START_OF_CJK = 0x3000


def essential_tokens(base: Base) -> set[str]:
    """Those without which some text could not be encoded or decoded."""
    # Gemma's decoder turns its space mark back into a space before it joins fallback bytes, not after.
    tokens = {*base.family.byte_tokens, *base.added, *base.chat.named_tokens.values(), SPACE_MARK}
    tokens.add(base.spec["model"]["unk_token"])
    return tokens & base.ids.keys()


def in_known_scripts(base: Base, words: Iterable[str]) -> set[str]:
    """The base tokens in Latin or a script of `words`. A model copies an unseen name only in a split that it knows."""
    known = _scripts("".join(words)) | {"LATIN"}
    return {token for token in base.tokens if _scripts(base.family.bytes_of(token).decode(errors="ignore")) <= known}


def keeping(edit: Edit, kept: set[str]) -> Edit:
    """`edit` with only the `kept` tokens, and the merges among them."""
    merges = [[left, right] for left, right in edit.merges if left in kept and right in kept and left + right in kept]
    return replace(edit, tokens=[token for token in edit.tokens if token in kept], merges=merges)


def pruned(base: Base, edit: Edit, usage: Usage, cost_model: CostModel, copied: set[str]) -> Edit:
    """`usage` is that of `edit` on training records, and `copied` the tokens of values that answers copy."""
    if edit.future_usage:
        usage = usage.plus(edit.future_usage)
    is_seen = usage.records > 0
    is_singleton = usage.records == 1
    if edit.future_usage:  # the words of one passage alone, as those of a new passage will be
        is_singleton |= edit.future_usage.records == 1
    values = usage.by_role @ cost_model.by_role(rows=int(is_seen.sum()))
    copy_weights = np.where([token in copied for token in edit.tokens], COPY_WEIGHT, 1)
    values += _good_turing_values(base, edit, ~is_seen, values * is_singleton * copy_weights)

    row_price = cost_model.row(usage.by_role[:, ANSWER].sum())
    required = essential_tokens(base) | copied | {token for token in edit.tokens if edit.adds(base, token)}
    contenders = {
        token: value
        for token, value, seen in zip(edit.tokens, values.tolist(), is_seen.tolist(), strict=True)
        if seen or value >= row_price or token in required
    }
    return keeping(edit, _tokens_to_keep(edit, contenders, required, row_price))


def _tokens_to_keep(edit: Edit, values: dict[str, float], required: set[str], row_price: float) -> set[str]:
    """A dropped token's value passes to its two parts, and a kept token needs them, so longer tokens go first."""
    parts_of = _last_merge_finder(edit)
    values_by_length: defaultdict[int, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for token, value in values.items():
        values_by_length[len(token)][token] = value
    kept = set(required)
    for length in range(max(values_by_length), 0, -1):
        for token, value in values_by_length[length].items():
            if value >= row_price:
                kept.add(token)
            is_kept = token in kept
            for part in parts_of(token):
                values_by_length[len(part)][part] += 0 if is_kept else value  # adding 0 still lists the part
                if is_kept:
                    kept.add(part)
    return kept


def _good_turing_values(base: Base, edit: Edit, is_unseen: Flags, singleton_values: Floats) -> Floats:
    """The unseen tokens of a class will together be used as much as those of its tokens that only one record holds.

    A class is a band of ranks, a rough script or case, and whether the token begins with a space.
    """
    space = base.family.spelling(base.family.normalised(" "))
    shapes = [(_script_or_case(token.removeprefix(space)), token.startswith(space)) for token in edit.tokens]
    shape_ids = {shape: index for index, shape in enumerate(dict.fromkeys(shapes))}
    rank_bands = (RANK_BANDS_PER_DOUBLING * np.log2(np.arange(len(is_unseen)) + 1)).astype(int)
    classes = rank_bands * len(shape_ids) + np.array([shape_ids[shape] for shape in shapes])
    class_values = np.bincount(classes, singleton_values)
    unseen_in_class = np.maximum(np.bincount(classes, is_unseen), 1)
    return np.asarray(is_unseen * (class_values / unseen_in_class)[classes])


def _script_or_case(token: str) -> str:
    initial = token[:1]
    if initial.isascii():
        if initial.islower():
            return "lower"
        return "upper" if initial.isupper() else "other"
    code_point = ord(initial)
    if code_point < END_OF_BYTE_SYMBOLS:  # a UTF-8 lead byte, which tells the script
        return initial
    if code_point < START_OF_CJK:
        return f"block {code_point // 256}"
    return "CJK"


def _scripts(text: str) -> set[str]:
    """A letter's Unicode name begins with its script."""
    return {unicodedata.name(character, "").partition(" ")[0] for character in set(text) if character.isalpha()}


def _last_merge_finder(edit: Edit) -> Callable[[str], tuple[str, ...]]:
    ranks = {(left, right): rank for rank, (left, right) in enumerate(edit.merges)}
    merged_tokens = {left + right for left, right in edit.merges}
    no_rank = len(ranks)

    @cache
    def last_merge(token: str) -> tuple[str, ...]:
        """The two parts from which BPE builds `token`; none if it does not."""
        if token not in merged_tokens:
            return ()
        parts = list(token)
        while len(parts) > 2:
            rank, index = min((ranks.get(pair, no_rank), index) for index, pair in enumerate(pairwise(parts)))
            if rank == no_rank:
                return ()
            parts[index : index + 2] = [parts[index] + parts[index + 1]]
        return tuple(parts) if tuple(parts) in ranks else ()

    return last_merge
