"""How a tokenizer splits text into words (pre-tokens), the units that its BPE never merges across.

A family gives two patterns. `word` finds the words. `boundary` matches only where, after a run of whole words, the
base would split too: a macro ends there, so the text after it keeps the base's split.

The pre-tokenizers of GPT-2, SmolLM2, Qwen3 and Llama 3 have written patterns, which know every such place. Gemma and
Llama 2 have no pre-tokenizer, and are split where no merge crosses. Any other is probed; see `boundaries`.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import regex

from vocabx.common.errors import VocabxError
from vocabx.tokenizer.boundaries import boundary_pattern, pattern_matches_every_piece, up_to_boundary
from vocabx.tokenizer.patterns import END_OF_TEXT, literal
from vocabx.tokenizer.pipeline import BYTE_LEVEL, SPACE_MARK, Pipeline, Step, pipeline_of, split_step, without_model

BYTE_TOKEN = regex.compile(r"<0x[0-9A-F]{2}>")  # a byte-fallback token

# GPT-2's `bytes_to_unicode`: a printable byte stands for itself, and the others take the code points from 256 on.
_PRINTABLE_BYTES = [*range(33, 127), *range(161, 173), *range(174, 256)]
_UNPRINTABLE_BYTES = [byte for byte in range(256) if byte not in _PRINTABLE_BYTES]
BYTE_SYMBOLS = {byte: chr(byte) for byte in _PRINTABLE_BYTES}
BYTE_SYMBOLS |= {byte: chr(256 + index) for index, byte in enumerate(_UNPRINTABLE_BYTES)}
_SYMBOL_BYTES = {symbol: bytes([byte]) for byte, symbol in BYTE_SYMBOLS.items()}

_PUNCT = r"[^\s\p{L}\p{N}]"
_ASCII_PUNCT = r"[!-/:-@\[-`{-~]"
_BLANK = r"[^\S\r\n]"
_AFTER_WORD_OR_NUMBER = r"(?<=\p{L})(?!\p{L})|(?<=\p{N})(?!\p{N})"

# GPT-4's split pattern, which Llama 3 uses as it is, and Qwen with single digits.
_GPT4_WORD = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    rf"| ?{_PUNCT}+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_QWEN_WORD = _GPT4_WORD.replace(r"\p{N}{1,3}", r"\p{N}")
_GPT4_BOUNDARY = (
    rf"{_AFTER_WORD_OR_NUMBER}|(?<={_PUNCT})(?=\p{{N}}|{_BLANK})"
    rf"|(?<={_PUNCT}{_PUNCT}| {_PUNCT})(?=\p{{L}})"  # a lone punctuation mark would join the word after it
    rf"|(?<=[\r\n])(?!{_BLANK}*[\r\n])|(?<={_BLANK})(?=\p{{N}}|{_BLANK}\S)|{END_OF_TEXT}"
)
# SmolLM2 splits off each digit and then applies GPT-2's pattern; here the two steps are one.
_SMOL_WORD = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+|\p{{N}}| ?{_PUNCT}+|\s+(?![^\s\p{{N}}])|\s+"
_SMOL_BOUNDARY = (
    rf"{_AFTER_WORD_OR_NUMBER}|(?<={_PUNCT})(?<!')(?!{_PUNCT})|(?<=')(?![stmdrvl]|{_PUNCT})"
    rf"|(?<={_PUNCT}'| ')(?=\p{{L}})|(?<=\s)(?=\p{{N}}|\s[^\s\p{{N}}])|(?<=[^\S ])(?=\S)|{END_OF_TEXT}"
)
# GPT-2's pattern alone, which is all that transformers 5 saves of SmolLM2's two steps.
_GPT2_WORD = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+| ?{_PUNCT}+|\s+(?!\S)|\s+"
_GPT2_BOUNDARY = _SMOL_BOUNDARY.replace(r"(?=\p{N}|\s[^\s\p{N}])", r"(?=\s\S)")

SUPERBPE = (r"\p{N}+", r"(?=(\d{3})+(?!\d))")  # llama.cpp's split patterns for merges across words
# By the split patterns, and `ignore_merges`.
_LLAMA_CPP_NAMES: dict[tuple[tuple[str, ...], bool], str] = {
    (SUPERBPE, False): "superbpe",
    ((r"\p{N}", _GPT2_WORD), False): "smollm",
    ((_GPT2_WORD,), False): "gpt-2",
    ((_QWEN_WORD,), False): "qwen2",
    ((_GPT4_WORD,), False): "dbrx",
    ((_GPT4_WORD,), True): "llama-bpe",
}

# Without a pre-tokenizer, words change at spaces, digits, line breaks, tabs, and between letters and punctuation.
_CLASS_CHANGE = (
    rf"(?<=[^▁])(?=▁)|(?<![0-9])(?=[0-9])|(?<=[0-9])(?![0-9])|(?<!\n)(?=\n)|(?<=\n)(?!\n)|(?<!\t)(?=\t)"
    rf"|(?<=\t)(?!\t)|(?<=\p{{L}})(?={_ASCII_PUNCT})|(?<={_ASCII_PUNCT})(?=\p{{L}})|{END_OF_TEXT}"
)


@dataclass(frozen=True)
class Family:
    word: str  # a pattern
    boundary: str  # a zero-width pattern
    byte_level: bool  # or else SentencePiece's kind: characters, marked spaces and byte fallback
    # The base's steps that split words further. None if there are none, and `boundary` matches after every word.
    chain: list[Step] | None = None
    normalizer_json: str = ""  # this and the next two are as `Pipeline` has them
    prefix: str = ""
    space_steps: list[Step] = field(default_factory=list)
    # Added tokens that are only line breaks or tabs. `word` finds them too, so a macro can span them.
    layout_tokens: frozenset[str] = frozenset()

    @cached_property
    def words(self) -> regex.Pattern:
        return regex.compile(self.word)

    def normalised(self, text: str) -> str:
        """`text` as the patterns see it, with spaces marked. Every character keeps its offset."""
        return text if self.byte_level else text.replace(" ", SPACE_MARK)

    def composed(self, text: str) -> str:
        """`text` under the rest of the normalizer, such as NFC, which moves offsets and so is applied first."""
        if not self.normalizer_json or not text:
            return text
        if text.isascii() and _leaves_ascii_alone(self.normalizer_json):
            return text
        return str(_load_normalizer(self.normalizer_json).normalize_str(text))

    def spelling(self, normalised: str) -> str:
        """How the BPE vocabulary writes this text."""
        if not self.byte_level:
            return normalised
        return normalised.encode().decode("latin-1").translate(BYTE_SYMBOLS)

    def bytes_of(self, token: str) -> bytes:
        """The bytes that an entry of the vocabulary stands for."""
        if self.byte_level:
            return b"".join(_SYMBOL_BYTES.get(symbol) or symbol.encode() for symbol in token)
        if BYTE_TOKEN.fullmatch(token):
            return bytes.fromhex(token[3:5])
        return token.replace(SPACE_MARK, " ").encode()

    def text_of(self, token: str) -> str:
        """The token's exact text. The tokenizer's decoder may strip a leading space."""
        return self.bytes_of(token).decode(errors="replace")

    @property
    def byte_tokens(self) -> list[str]:
        return [BYTE_SYMBOLS[byte] if self.byte_level else f"<0x{byte:02X}>" for byte in range(256)]


@cache
def _load_normalizer(normalizer_json: str) -> Any:
    return without_model(normalizer=json.loads(normalizer_json)).normalizer


@cache
def _leaves_ascii_alone(normalizer_json: str) -> bool:
    return all(step["type"] in ("NFC", "NFD", "NFKC", "NFKD") for step in json.loads(normalizer_json)["normalizers"])


def recognise(spec: dict[str, Any], name: str) -> Family:
    """The family of the tokenizer.json in `spec`, whose merges are pairs."""
    pipeline = pipeline_of(spec)
    byte_level = any(step["type"] == "ByteLevel" for step in pipeline.cuts)
    byte_fallback = bool(spec["model"].get("byte_fallback") and pipeline.marks_spaces)
    _require_plain_bpe(spec["model"], name, covers_all_bytes=byte_level != byte_fallback)

    if not pipeline.cuts:
        family = _family_without_pre_tokenizer(spec)
    else:
        family = _known_family(pipeline.cuts) or _probed_family(spec, _regex_steps(pipeline), byte_level)
    normalizer = {"type": "Sequence", "normalizers": pipeline.normalizers}
    return replace(
        family,
        normalizer_json=json.dumps(normalizer) if pipeline.normalizers else "",
        prefix=pipeline.prefix,
        space_steps=pipeline.space_steps,
    )


def llama_cpp_name(spec: dict[str, Any]) -> str | None:
    """llama.cpp's name for this pre-tokenizer, if it is one of those built in."""
    pipeline = pipeline_of(spec)
    if pipeline.prefix:
        return None
    patterns = tuple(step["pattern"].get("Regex") for step in _regex_steps(pipeline) if step["type"] == "Split")
    return _LLAMA_CPP_NAMES.get((patterns, spec["model"]["ignore_merges"]))


def _require_plain_bpe(model: dict[str, Any], name: str, covers_all_bytes: bool) -> None:
    extras = [key for key in ("dropout", "continuing_subword_prefix", "end_of_word_suffix") if model.get(key)]
    if model["type"] != "BPE":
        kind = model["type"]
    elif extras:
        kind = f"BPE with {extras[0]}"
    elif not covers_all_bytes:
        kind = "BPE without bytes"
    else:
        return
    raise VocabxError(
        f"the tokenizer of {name} ({kind}) is not of a supported kind; use a model with plain BPE, byte-level or "
        "with byte fallback"
    )


def _known_family(steps: list[Step]) -> Family | None:
    match steps:
        case [
            {"type": "Split", "pattern": {"Regex": word}, "behavior": behavior, "invert": invert},
            {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
        ] if word in (_QWEN_WORD, _GPT4_WORD) and (behavior, invert) in (("Isolated", False), ("Removed", True)):
            return Family(word, _GPT4_BOUNDARY, byte_level=True)
        case [
            {"type": "Digits", "individual_digits": True},
            {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
        ]:
            return Family(_SMOL_WORD, _SMOL_BOUNDARY, byte_level=True)
        case [{"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}]:
            return Family(_GPT2_WORD, _GPT2_BOUNDARY, byte_level=True)
    return None


def _probed_family(spec: dict[str, Any], steps: list[Step], byte_level: bool) -> Family:
    space = " " if byte_level else SPACE_MARK
    first_step, *later_steps = steps
    if pattern_matches_every_piece(first_step, space):
        boundary = boundary_pattern([first_step], space)
        return Family(first_step["pattern"]["Regex"], boundary, byte_level, chain=later_steps)
    if byte_level:
        boundary = boundary_pattern(steps, space)
        return Family(up_to_boundary(boundary), boundary, byte_level, chain=steps)
    return replace(_family_without_pre_tokenizer(spec), chain=steps)


def _regex_steps(pipeline: Pipeline) -> list[Step]:
    """The same splits as regular expressions, to which an exception for the macros can be added."""
    steps = []
    for step in pipeline.cuts:
        match step:
            case {"type": "ByteLevel", "add_prefix_space": False}:
                if step["use_regex"]:
                    steps.append(split_step(_GPT2_WORD))
                steps.append(BYTE_LEVEL)
            case {"type": "Digits"}:
                steps.append(split_step(r"\p{N}" if step["individual_digits"] else r"\p{N}+"))
            case {"type": "Punctuation"}:
                steps.append(split_step(rf"{_ASCII_PUNCT}|\p{{P}}", step["behavior"]))
            case {"type": "Split", "pattern": {"String": text}}:
                steps.append(step | {"pattern": {"Regex": literal(text)}})
            case _:
                steps.append(step)
    return steps


def _family_without_pre_tokenizer(spec: dict[str, Any]) -> Family:
    """Split wherever the class of character changes, unless one of the base's merges crosses there."""
    merges = spec["model"]["merges"]
    line_breaks = _run_tokens(spec, "\n")
    tabs = _run_tokens(spec, "\t")
    layout_tokens = line_breaks | tabs
    layout_runs = _run_pattern("\n", line_breaks) + "|" + _run_pattern("\t", tabs)
    letters = rf"(?:\p{{L}}+|{_ASCII_PUNCT}+)"
    other = r"[^▁\n\t\p{L}!-~]"
    word = rf"▁*(?:{letters}?(?:{other}+{letters}?)+|{letters})|[0-9]|{layout_runs}|▁+"
    boundary = _CLASS_CHANGE

    crossed = _pairs_that_merges_cross(merges, word, layout_tokens)
    if crossed:
        seam = "|".join(f"(?<={literal(left)})(?={'|'.join(map(literal, rights))})" for left, rights in crossed.items())
        word = f"(?:{word})(?:(?:{seam})(?:{word}))*"
        boundary = f"(?!{seam})(?:{boundary})"
    longest_indent = _longest_whole_indent(merges)
    if longest_indent > 1 and SPACE_MARK not in crossed:
        word = f"▁{{2,{longest_indent}}}(?!▁)|{word}"
        boundary = f"{boundary}|(?<=▁▁)(?!▁)"
    return Family(word, boundary, byte_level=False, layout_tokens=layout_tokens)


def _run_tokens(spec: dict[str, Any], character: str) -> frozenset[str]:
    """The added tokens that repeat `character`, if the vocabulary has one of each length up to the longest."""
    added = {token["content"] for token in spec["added_tokens"] if not token["special"]}
    runs = frozenset(token for token in added if set(token) == {character})
    complete = all(token in spec["model"]["vocab"] and len(token) <= len(runs) for token in runs)
    return runs if complete else frozenset()


def _run_pattern(character: str, run_tokens: frozenset[str]) -> str:
    quantifier = f"{{1,{len(run_tokens)}}}" if run_tokens else "+"
    return literal(character) + quantifier


def _pairs_that_merges_cross(
    merges: Sequence[Sequence[str]], word: str, layout_tokens: frozenset[str]
) -> dict[str, list[str]]:
    """For each character, those that `word` would part from it although some merge joins the two."""
    word_pattern = regex.compile(word)
    crossed = defaultdict(list)
    for last, first in sorted({(left[-1], right[0]) for left, right in merges}):
        if last not in layout_tokens and first not in layout_tokens and word_pattern.match(last + first).end() == 1:
            crossed[last].append(first)
    return crossed


def _longest_whole_indent(merges: Sequence[Sequence[str]]) -> int:
    """The longest run of spaces that becomes one token before any space can join the word after it."""
    merged_lengths = set()
    for left, right in merges:
        if left.endswith(SPACE_MARK) or right.startswith(SPACE_MARK):
            if (left + right).strip(SPACE_MARK):
                break
            merged_lengths.add((len(left), len(right)))
    length = 1
    while all((left_length, length + 1 - left_length) in merged_lengths for left_length in range(1, length + 1)):
        length += 1
    return length
