"""How a tokenizer cuts text into words, the units that its BPE never merges across.

A family gives two patterns. `word` finds the words. `boundary` holds only where, after a run of whole words, the
base would cut too: a macro ends there, so the text after it keeps the base's split. The common pre-tokenizers have
patterns written for them, which know every such place. Any other is probed.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import regex

from vocabx.common.errors import VocabxError
from vocabx.tokenizer.cuts import between, clean_cuts, finds_every_piece
from vocabx.tokenizer.patterns import END_OF_TEXT, literal
from vocabx.tokenizer.pipeline import BYTES, SPACE_MARK, Step, cutting, pipeline_of, without_model

BYTE_TOKEN = regex.compile(r"<0x[0-9A-F]{2}>")
_VISIBLE_BYTES = [*range(33, 127), *range(161, 173), *range(174, 256)]
_HIDDEN_BYTES = [byte for byte in range(256) if byte not in _VISIBLE_BYTES]
BYTE_SYMBOLS = {byte: chr(byte) for byte in _VISIBLE_BYTES} | {b: chr(256 + n) for n, b in enumerate(_HIDDEN_BYTES)}
_SYMBOL_BYTES = {symbol: bytes([byte]) for byte, symbol in BYTE_SYMBOLS.items()}

_MARK = r"[^\s\p{L}\p{N}]"
_BLANK = r"[^\S\r\n]"
_AFTER_WORD_OR_NUMBER = r"(?<=\p{L})(?!\p{L})|(?<=\p{N})(?!\p{N})"
_SPLIT_WORDS = [
    rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}| ?{_MARK}+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in (r"\p{N}", r"\p{N}{1,3}")  # Qwen3, Llama-3.1
]
_SPLIT_BOUNDARY = (
    rf"{_AFTER_WORD_OR_NUMBER}|(?<={_MARK})(?=\p{{N}}|{_BLANK})"
    rf"|(?<={_MARK}{_MARK}| {_MARK})(?=\p{{L}})"  # a lone mark would join the word after it
    rf"|(?<=[\r\n])(?!{_BLANK}*[\r\n])|(?<={_BLANK})(?=\p{{N}}|{_BLANK}\S)|{END_OF_TEXT}"
)
# SmolLM2 cuts out each digit and then applies GPT-2's pattern; here the two steps are one.
_SMOL_WORD = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+|\p{{N}}| ?{_MARK}+|\s+(?![^\s\p{{N}}])|\s+"
_SMOL_BOUNDARY = (
    rf"{_AFTER_WORD_OR_NUMBER}|(?<={_MARK})(?<!')(?!{_MARK})|(?<=')(?![stmdrvl]|{_MARK})"
    rf"|(?<={_MARK}'| ')(?=\p{{L}})|(?<=\s)(?=\p{{N}}|\s[^\s\p{{N}}])|(?<=[^\S ])(?=\S)|{END_OF_TEXT}"
)
# GPT-2's pattern alone, which is all that transformers 5 saves of SmolLM2's two steps.
_GPT2_WORD = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+| ?{_MARK}+|\s+(?!\S)|\s+"
_GPT2_BOUNDARY = _SMOL_BOUNDARY.replace(r"(?=\p{N}|\s[^\s\p{N}])", r"(?=\s\S)")
SUPERBPE = (r"\p{N}+", r"(?=(\d{3})+(?!\d))")  # llama.cpp's cuts for merges across words
_ASCII_MARK = r"[!-/:-@\[-`{-~]"


@dataclass(frozen=True)
class Family:
    word: str
    boundary: str
    byte_level: bool
    # The base's steps that cut words further. None if there are none, and `boundary` holds after every word.
    chain: list[Step] | None = None
    normalizer: str = ""  # JSON; this and the next two are as `Pipeline` has them
    prefix: str = ""
    lead: list[Step] = field(default_factory=list)
    # Added tokens that are only line breaks or tabs. `word` finds them too, so a macro can span them.
    layout_tokens: frozenset[str] = frozenset()

    @cached_property
    def words(self) -> regex.Pattern:
        return regex.compile(self.word)

    def normalised(self, text: str) -> str:
        """`text` as the patterns see it, place for place."""
        return text if self.byte_level else text.replace(" ", SPACE_MARK)

    def composed(self, text: str) -> str:
        """Under the rest of the normaliser, such as NFC, which moves places and so is applied first."""
        if not (self.normalizer and text) or (text.isascii() and _spares_ascii(self.normalizer)):
            return text
        return str(_normalizer(self.normalizer).normalize_str(text))

    def spelling(self, normalised: str) -> str:
        """How the BPE vocabulary writes this text."""
        return normalised.encode().decode("latin-1").translate(BYTE_SYMBOLS) if self.byte_level else normalised

    def bytes_of(self, token: str) -> bytes:
        """The text that an entry of the vocabulary stands for."""
        if self.byte_level:
            return b"".join(_SYMBOL_BYTES.get(symbol) or symbol.encode() for symbol in token)
        return bytes.fromhex(token[3:5]) if BYTE_TOKEN.fullmatch(token) else token.replace(SPACE_MARK, " ").encode()

    def text_of(self, token: str) -> str:
        """Not by the decoder, which may take a space off."""
        return self.bytes_of(token).decode(errors="replace")

    @property
    def byte_tokens(self) -> list[str]:
        return [BYTE_SYMBOLS[byte] if self.byte_level else f"<0x{byte:02X}>" for byte in range(256)]


@cache
def _normalizer(described: str) -> Any:
    return without_model(normalizer=json.loads(described)).normalizer


@cache
def _spares_ascii(described: str) -> bool:
    return all(step["type"] in ("NFC", "NFD", "NFKC", "NFKD") for step in json.loads(described)["normalizers"])


def recognise(spec: dict[str, Any], name: str) -> Family:
    """The family of the tokenizer.json in `spec`, whose merges are pairs."""
    model, own = spec["model"], pipeline_of(spec)
    byte_level = any(step["type"] == "ByteLevel" for step in own.cuts)
    odd = [key for key in ("dropout", "continuing_subword_prefix", "end_of_word_suffix") if model.get(key)]
    if model["type"] != "BPE" or odd or byte_level == bool(model.get("byte_fallback") and own.marks_spaces):
        kind = f"BPE with {odd[0]}" if odd else "BPE without bytes"
        raise VocabxError(
            f"the tokenizer of {name} ({kind if model['type'] == 'BPE' else model['type']}) is not of a supported "
            "kind; use a model with plain BPE, byte-level or with byte fallback"
        )
    family = _known(own.cuts) if byte_level else None if own.cuts else _without_words(spec)
    family = family or _probed(spec, [step for cut in own.cuts for step in _as_splits(cut)], byte_level)
    normalizer = json.dumps({"type": "Sequence", "normalizers": own.normalizers}) if own.normalizers else ""
    return replace(family, normalizer=normalizer, prefix=own.prefix, lead=own.lead)


def _known(steps: list[Step]) -> Family | None:
    match steps:
        case [
            {"type": "Split", "pattern": {"Regex": word}, "behavior": behavior, "invert": invert},
            {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
        ] if word in _SPLIT_WORDS and (behavior, invert) in (("Isolated", False), ("Removed", True)):
            return Family(word, _SPLIT_BOUNDARY, byte_level=True)
        case [
            {"type": "Digits", "individual_digits": True},
            {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
        ]:
            return Family(_SMOL_WORD, _SMOL_BOUNDARY, byte_level=True)
        case [{"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}]:
            return Family(_GPT2_WORD, _GPT2_BOUNDARY, byte_level=True)
    return None


def _probed(spec: dict[str, Any], steps: list[Step], byte_level: bool) -> Family:
    space, (first, *others) = " " if byte_level else SPACE_MARK, steps
    if finds_every_piece(first, space):
        return Family(first["pattern"]["Regex"], clean_cuts([first], space), byte_level, chain=others)
    if byte_level:
        return Family(between(cuts := clean_cuts(steps, space)), cuts, byte_level, chain=steps)
    return replace(_without_words(spec), chain=steps)


def _as_splits(step: Step) -> list[Step]:
    """The same cuts by patterns, to which an exception can be added."""
    match step:
        case {"type": "ByteLevel", "add_prefix_space": False}:
            return [cutting(_GPT2_WORD)] * step["use_regex"] + [BYTES]
        case {"type": "Digits"}:
            return [cutting(r"\p{N}" if step["individual_digits"] else r"\p{N}+")]
        case {"type": "Punctuation"}:
            return [cutting(rf"{_ASCII_MARK}|\p{{P}}", step["behavior"])]
        case {"type": "Split", "pattern": {"String": text}}:
            return [step | {"pattern": {"Regex": literal(text)}}]
    return [step]


def llama_cpp_name(spec: dict[str, Any]) -> str | None:
    """llama.cpp's name for how this tokenizer cuts text, if that is one of the ways built into it."""
    own = pipeline_of(spec)
    cuts = [step["pattern"].get("Regex") for cut in own.cuts for step in _as_splits(cut) if step["type"] == "Split"]
    names = {
        (*SUPERBPE, False): "superbpe",
        (r"\p{N}", _GPT2_WORD, False): "smollm",
        (_GPT2_WORD, False): "gpt-2",
        (_SPLIT_WORDS[0], False): "qwen2",
        (_SPLIT_WORDS[1], False): "dbrx",
        (_SPLIT_WORDS[1], True): "llama-bpe",
    }
    return None if own.prefix else names.get((*cuts, spec["model"]["ignore_merges"]))


def _without_words(spec: dict[str, Any]) -> Family:
    """Gemma and Llama 2 have none of their own. Cut at spaces, digits and punctuation, unless a merge crosses."""
    vocab, merges = spec["model"]["vocab"], spec["model"]["merges"]
    added = {token["content"] for token in spec["added_tokens"] if not token["special"]}
    layout: set[str] = set()
    runs = []
    for character in "\n\t":
        tokens = {token for token in added if set(token) == {character}}
        complete = tokens and all(token in vocab and len(token) <= len(tokens) for token in tokens)
        layout |= tokens if complete else set()
        runs.append(literal(character) + (f"{{1,{len(tokens)}}}" if complete else "+"))

    letters, other = rf"(?:\p{{L}}+|{_ASCII_MARK}+)", r"[^▁\n\t\p{L}!-~]"
    unit = rf"▁*(?:{letters}?(?:{other}+{letters}?)+|{letters})|[0-9]|{'|'.join(runs)}|▁+"
    cut = (
        rf"(?<=[^▁])(?=▁)|(?<![0-9])(?=[0-9])|(?<=[0-9])(?![0-9])|(?<!\n)(?=\n)|(?<=\n)(?!\n)|(?<!\t)(?=\t)"
        rf"|(?<=\t)(?!\t)|(?<=\p{{L}})(?={_ASCII_MARK})|(?<={_ASCII_MARK})(?=\p{{L}})|{END_OF_TEXT}"
    )
    units = regex.compile(unit)
    crossed = defaultdict(set)
    for left, right in sorted({(left[-1], right[0]) for left, right in merges}):
        if left not in layout and right not in layout and units.match(left + right).end() == 1:
            crossed[left].add(right)
    seam = "|".join(f"(?<={literal(a)})(?={'|'.join(map(literal, sorted(b)))})" for a, b in crossed.items())
    word, boundary = (f"(?:{unit})(?:(?:{seam})(?:{unit}))*", f"(?!{seam})(?:{cut})") if seam else (unit, cut)
    if (longest := _whole_indent(merges)) > 1 and SPACE_MARK not in crossed:
        word = f"▁{{2,{longest}}}(?!▁)|{word}"
        boundary = f"{boundary}|(?<=▁▁)(?!▁)"
    return Family(word, boundary, byte_level=False, layout_tokens=frozenset(layout))


def _whole_indent(merges: Sequence[Sequence[str]]) -> int:
    """The longest run of spaces that is one token before any space can join the word after it."""
    joins = set()
    for left, right in merges:
        if left.endswith(SPACE_MARK) or right.startswith(SPACE_MARK):
            if (left + right).strip(SPACE_MARK):
                break
            joins.add((len(left), len(right)))
    length = 1
    while all((part, length + 1 - part) in joins for part in range(1, length + 1)):
        length += 1
    return length
