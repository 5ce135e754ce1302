"""Write macros and new merges as a plain BPE tokenizer.

The base's BPE stays, with the new merges after its own. Each macro is an entry of the vocabulary, and a pattern
ahead of the base's makes it one pre-token, which `ignore_merges` turns into one id. A macro begins and ends
where the base splits too, so text that no new token covers keeps the base's split. An *anchored* word is isolated only
in one context, which the pattern checks by lookbehind and lookahead.

Added tokens would not do, as they match inside words and break multi-byte letters. Nor would a Unigram model, which
splits known words anew.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import Edit, Merge, Origin, splitting
from vocabx.tokenizer.patterns import END_OF_TEXT, NEVER, START, literal, longest_of
from vocabx.tokenizer.pipeline import Step, split_step
from vocabx.tokenizer.seams import Seam, across_seams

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
    """`macros` are lists of rows of `words`, `seams` those that `merges` cross, and `findings` the mine stage's."""
    family = base.family
    word_texts = words["text"].to_list()
    is_anchored = words["anchored"].to_list()
    macro_texts = ["".join(word_texts[word_id] for word_id in macro) for macro in macros]
    phrases = [text for text, macro in zip(macro_texts, macros, strict=True) if not is_anchored[macro[0]]]
    is_macro = pl.int_range(pl.len()).is_in([macro[0] for macro in macros if len(macro) == 1])
    anchors = words.filter(pl.col("anchored") & (pl.col("forced") | is_macro))

    pattern = "|".join([*_anchor_patterns(anchors), *_word_patterns(base, phrases, seams, findings)])
    macro_tokens = [family.spelling(text) for text in macro_texts]
    spans_layout = any("\n" in text or "\t" in text for text in (*macro_texts, *seams))
    return replace(
        Edit.of(base).with_merges(base, merges).with_entries(macro_tokens),
        pre_tokenizer=splitting(base, pattern, then=chain_sparing(base, macro_texts)),
        keeps_base_split=True,
        forced_split="|".join(_anchor_patterns(anchors.filter("forced"))) or NEVER,
        ignore_merges=True,
        origins=dict.fromkeys(macro_tokens, Origin("macro")),
        absorbed=family.layout_tokens if spans_layout else frozenset(),
    )


def never_reached(base: Base) -> list[str]:
    """Patterns that split the words whose entries the base's merges never reach, lest `ignore_merges` reach them."""
    if base.family.chain is not None:  # `chain_sparing` does it then
        return []
    return _first_piece_patterns(base, base.family.boundary)


def chain_sparing(base: Base, texts: Sequence[str]) -> list[Step]:
    """The base's further pre-tokenizer steps, changed to leave a piece whole if it is one of `texts`."""
    if base.family.chain is None:
        return []
    steps = list(base.family.chain)
    unreached = "|".join(_first_piece_patterns(base, END_OF_TEXT))
    if unreached:
        byte_level_index = next((index for index, step in enumerate(steps) if step["type"] == "ByteLevel"), len(steps))
        steps.insert(byte_level_index, split_step(f"{START}(?:{unreached})"))
    for index, step in enumerate(steps):
        if step["type"] == "Split":
            whole_piece = f"{START}{longest_of(texts)}{END_OF_TEXT}"
            steps[index] = step | {"pattern": {"Regex": f"{whole_piece}|(?:{step['pattern']['Regex']})"}}
        elif step["type"] == "ByteLevel":  # later steps see byte symbols
            texts = [base.family.spelling(text) for text in texts]
    return steps


def _anchor_patterns(anchors: pl.DataFrame) -> list[str]:
    texts_by_context = defaultdict(list)
    for text, before, after in anchors.select("text", "before", "after").iter_rows():
        texts_by_context[before, after].append(text)
    patterns = []
    for (before, after), texts in sorted(texts_by_context.items()):
        lookbehind = before if before in ("", START) else f"(?<={before})"
        lookahead = f"(?={after})" if after else ""
        patterns.append(lookbehind + longest_of(texts) + lookahead)
    return patterns


def _word_patterns(base: Base, phrases: list[str], seams: Sequence[Seam], findings: Mapping[str, Any]) -> list[str]:
    """In the order in which they are tried: the longest phrase, a word that must stay split, and any word."""
    family = base.family
    boundary = f"{AFTER_DIGIT}|{family.boundary}" if findings["digits_apart"] else family.boundary
    if seams and base.spec["model"]["ignore_merges"]:
        # The base reaches these words only as whole pre-tokens, so they must not stay with their neighbours.
        phrases = phrases + [text for text, _ in base.unmerged_words]
    phrase = f"{longest_of(phrases)}(?:{boundary})"
    word = across_seams(family.word, seams, phrase) if seams else family.word
    forbidden = _forbidden_starts(base, findings["opening"], findings["digits_apart"])
    return [f"(?!{forbidden}){phrase}", *never_reached(base), word]


def _forbidden_starts(base: Base, opening_words: Sequence[str], digits_apart: bool) -> str:
    """No macro starts inside a number, nor where the end of a prompt and the start of an answer could share a word."""
    patterns = [LEADING_BLANKS] if digits_apart else [INSIDE_NUMBER, LEADING_BLANKS]
    anchor = START if base.opens_after_a_token else ""
    for index in range(len(opening_words)):
        behind = literal("".join(opening_words[:index]))
        ahead = literal("".join(opening_words[index:]))
        patterns.append(f"(?<={anchor}{behind}){ahead}")
    return "|".join(patterns)


def _first_piece_patterns(base: Base, word_end: str) -> list[str]:
    """For each word whose entry the base never reaches, a pattern that splits off its first token."""
    if base.spec["model"]["ignore_merges"]:
        return []
    return [
        f"{literal(first_piece)}(?={literal(word.removeprefix(first_piece))}(?:{word_end}))"
        for word, first_piece in base.unmerged_words
        if word.startswith(first_piece)
    ]
