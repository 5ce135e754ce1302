"""Write macros and subword merges as a plain tokenizer: the anchored form.

The base's BPE stays, with the new merges after its own. Each macro is an entry of the vocabulary, and a pattern
ahead of the base's makes it one pre-token, which `ignore_merges` turns into one id. A macro begins and ends
where the base cuts too, so text that no new token covers keeps the base's split.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import polars as pl

from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import Edit, Merge, Origin, splitting
from vocabx.tokenizer.patterns import END_OF_TEXT, NEVER, START, literal, longest_of
from vocabx.tokenizer.pipeline import Step, cutting
from vocabx.tokenizer.seams import Seam, across

AFTER_DIGIT = r"(?<=\p{N})"
INSIDE_NUMBER = AFTER_DIGIT + r"\p{N}"
LEADING_BLANKS = START + r"(?:\s\s|[\r\n])"


def anchored_edit(
    base: Base,
    words: pl.DataFrame,
    macros: Sequence[Sequence[int]],
    merges: Sequence[Merge],
    seams: Sequence[Seam],
    findings: Mapping[str, Any],
) -> Edit:
    """`macros` are runs of rows of `words`, `seams` those that `merges` cross, and `findings` the mine stage's."""
    opening, digits_apart = findings["opening"], findings["digits_apart"]
    family, word_texts, anchored = base.family, words["text"].to_list(), words["anchored"].to_list()
    texts = ["".join(word_texts[word] for word in macro) for macro in macros]
    alone = pl.int_range(pl.len()).is_in([macro[0] for macro in macros if len(macro) == 1])
    anchors = words.filter(pl.col("anchored") & (pl.col("forced") | alone))
    phrases = [text for text, macro in zip(texts, macros, strict=True) if not anchored[macro[0]]]
    boundary = f"{AFTER_DIGIT}|{family.boundary}" if digits_apart else family.boundary

    phrase = f"{longest_of(phrases + (_reached_only_whole(base) if seams else []))}(?:{boundary})"
    word = across(family.word, seams, phrase) if seams else family.word
    no_start = _no_start(opening, START if base.opens_after_a_token else "", digits_apart)
    alternatives = [*_anchored(anchors), f"(?!{no_start}){phrase}", *never_reached(base), word]

    spans_layout = any(layout in text for layout in "\n\t" for text in (*texts, *seams))
    return replace(
        Edit.of(base).with_merges(base, merges).with_entries(map(family.spelling, texts)),
        pre_tokenizer=splitting(base, "|".join(alternatives), then=chain_sparing(base, texts)),
        keeps_cuts=True,
        forced="|".join(_anchored(anchors.filter("forced"))) or NEVER,
        ignore_merges=True,
        origins={family.spelling(text): Origin("macro") for text in texts},
        absorbed=family.layout_tokens if spans_layout else frozenset(),
    )


def _anchored(anchors: pl.DataFrame) -> Iterator[str]:
    by_context = defaultdict(list)
    for text, before, after in anchors.select("text", "before", "after").iter_rows():
        by_context[before, after].append(text)
    for (before, after), texts in sorted(by_context.items()):
        behind = before if before in ("", START) else f"(?<={before})"
        yield behind + longest_of(texts) + (after and f"(?={after})")


def _no_start(opening: Sequence[str], before: str, digits_apart: bool) -> str:
    """No macro starts inside a number, nor where the end of a prompt and the start of an answer could share a word."""
    whole = "".join(opening)
    offsets = [0, *accumulate(map(len, opening))][:-1]
    in_opening = [f"(?<={before}{literal(whole[:offset])}){literal(whole[offset:])}" for offset in offsets]
    return "|".join([*([] if digits_apart else [INSIDE_NUMBER]), LEADING_BLANKS, *in_opening])


def never_reached(base: Base) -> Iterator[str]:
    """Cut the words that the base has an entry for but never reaches, lest `ignore_merges` reach it."""
    return _first_pieces(base, base.family.boundary) if base.family.chain is None else iter(())


def chain_sparing(base: Base, texts: Sequence[str]) -> list[Step]:
    """The base's further steps, which leave whole a piece that is one of `texts`."""
    if (chain := base.family.chain) is None:
        return []
    spelled = next((place for place, step in enumerate(chain) if step["type"] == "ByteLevel"), len(chain))
    unreached = "|".join(_first_pieces(base, END_OF_TEXT))
    steps = [*chain[:spelled], *[cutting(f"{START}(?:{unreached})")] * bool(unreached), *chain[spelled:]]
    spared = []
    for step in steps:
        if step["type"] == "Split":
            whole = f"{START}{longest_of(texts)}{END_OF_TEXT}"
            spared.append(step | {"pattern": {"Regex": f"{whole}|(?:{step['pattern']['Regex']})"}})
        else:
            texts = list(map(base.family.spelling, texts)) if step["type"] == "ByteLevel" else texts
            spared.append(step)
    return spared


def _first_pieces(base: Base, end: str) -> Iterator[str]:
    for text, first in () if base.spec["model"]["ignore_merges"] else base.unmerged_words:
        if text.startswith(first):
            yield f"{literal(first)}(?={literal(text[len(first) :])}(?:{end}))"


def _reached_only_whole(base: Base) -> list[str]:
    """The words that the base reaches by `ignore_merges` alone, and so would lose if left with their neighbours."""
    return [text for text, _ in base.unmerged_words] if base.spec["model"]["ignore_merges"] else []
