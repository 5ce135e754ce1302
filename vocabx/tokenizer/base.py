"""The tokenizer that a vocabulary starts from, and what its model's config says about the output head."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from vocabx.common.errors import VocabxError
from vocabx.common.files import read_json
from vocabx.common.hub import NAMED_TEMPLATES, model_folder
from vocabx.corpus.chat import ChatFormat
from vocabx.tokenizer.families import BYTE_SYMBOLS, recognise
from vocabx.tokenizer.pipeline import SPACE_MARK, in_mid_text

HEAD_SHARE_WITHOUT_CONFIG = 0.10


def load_tokenizer(folder: Path, name: str = "tokenizer.json") -> Tokenizer:
    try:
        tokenizer = Tokenizer.from_file(str(folder / name))
    except Exception as error:  # tokenizers raises no narrower type
        raise VocabxError(f"{folder / name} is not a tokenizer ({error}); fetch it again") from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    return tokenizer


def tokenizer_config(folder: Path) -> dict[str, Any]:
    """The folder's tokenizer settings, from all the files that may hold them."""
    config = _optional_json(folder / "special_tokens_map.json") | _optional_json(folder / "tokenizer_config.json")
    template = folder / "chat_template.jinja"
    if template.is_file():
        config["chat_template"] = template.read_text(encoding="utf-8-sig")
        others = sorted(folder.glob(NAMED_TEMPLATES))
        if others:
            files = {"default": template} | {file.stem: file for file in others}
            config["chat_template"] = [
                {"name": name, "template": file.read_text(encoding="utf-8-sig")} for name, file in files.items()
            ]
    return config


def text_config(folder: Path) -> dict[str, Any]:
    config = _optional_json(folder / "config.json")
    return config | config.get("text_config", {})


def chat_format(folder: Path, tokenizer: Tokenizer, name: str) -> ChatFormat:
    config = tokenizer_config(folder)
    templates = config.get("chat_template")
    if not isinstance(templates, dict):
        listed = templates if isinstance(templates, list) else [{"name": "default", "template": templates}]
        templates = {entry["name"]: entry["template"] for entry in listed}
    named = {
        key: token["content"] if isinstance(token, dict) else token
        for key, token in config.items()
        if key.endswith("_token") and isinstance(token, str | dict)
    }
    if "eos_token" not in named:  # as GPT-2's
        eos_token_id = text_config(folder).get("eos_token_id")
        end_token = tokenizer.id_to_token(eos_token_id) if isinstance(eos_token_id, int) else None
        named |= {"eos_token": end_token} if end_token else {}
    controls = [token for _, token in sorted(tokenizer.get_added_tokens_decoder().items()) if token.special]
    bare = tokenizer.encode("a", add_special_tokens=False)
    whole = tokenizer.encode("a", add_special_tokens=True)
    return ChatFormat(
        name,
        templates.get("default"),
        named,
        [token.content for token in controls],
        tool_template=templates.get("tool_use"),
        start_tokens="".join(whole.tokens[: whole.special_tokens_mask.index(0)]) if bare.ids else "",
        adds_space=bare.tokens[0].startswith((SPACE_MARK, BYTE_SYMBOLS[ord(" ")])) if bare.ids else False,
        strips={token.content: (token.lstrip, token.rstrip) for token in controls if token.lstrip or token.rstrip},
    )


class Base:
    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = model_folder(name)
        self.tokenizer = load_tokenizer(self.folder)
        # As the library writes it back, with defaults filled in and merges as pairs.
        self.spec: dict[str, Any] = json.loads(self.tokenizer.to_str())
        self.family = recognise(self.spec, name)
        self.chat = chat_format(self.folder, self.tokenizer, name)
        self.added = {token["content"]: token for token in self.spec["added_tokens"]}
        ids = self.spec["model"]["vocab"] | {content: token["id"] for content, token in self.added.items()}
        self.missing_bytes = [token for token in self.family.byte_tokens if token not in ids]
        by_id = {number: token for token, number in ids.items()}
        if len(by_id) < len(ids):
            raise VocabxError(f"two tokens of {name} share an id; mend its tokenizer.json")
        # No word is spelled with a space, so none reaches the entry that fills a gap.
        self.tokens: list[str] = [by_id.get(number, f"<unused {number}>") for number in range(max(by_id) + 1)]
        self.own_size = len(self.tokens)
        self.tokens += self.missing_bytes
        self.ids = {token: number for number, token in enumerate(self.tokens)}

    def free_entries(self, new_tokens: int) -> int:
        """How many of `new_tokens` are left once every byte has an entry."""
        missing = len(self.missing_bytes)
        if new_tokens < missing:
            raise VocabxError(
                f"select.new_tokens is {new_tokens}, but {self.name} lacks {missing} of the 256 bytes and each needs "
                f"an entry; raise it to at least {missing}"
            )
        return new_tokens - missing

    @cached_property
    def complete(self) -> Tokenizer:
        """The base tokenizer with the bytes that it would drop."""
        if not self.missing_bytes:
            return self.tokenizer
        return self._completed(self.spec)

    @cached_property
    def mid_text(self) -> Tokenizer:
        """`complete`, for text that has no space added before it."""
        return self._completed(in_mid_text(self.spec)) if self.family.prefix else self.complete

    @cached_property
    def opens_after_a_token(self) -> bool:
        """Whether an added token stands between a request and its answer. If not, plain text opens the answer."""
        return any(token in self.chat.closing for token in self.added if token not in self.family.layout_tokens)

    def bytes_of(self, token: int) -> bytes:
        """A spare row of the head has none."""
        return self.family.bytes_of(self.tokens[token]) if token < len(self.tokens) else b""

    def ids_within(self, text: str) -> list[int]:
        """As it is split in the middle of other text."""
        tokenizer = self.mid_text if self.family.prefix else self.tokenizer
        return list(tokenizer.encode(text, add_special_tokens=False).ids)

    def is_one_piece(self, word: str) -> bool:
        """Whether the pre-tokenizer leaves it whole."""
        if self.family.chain is None:
            return bool(self.family.words.fullmatch(word))
        return len(self.mid_text.pre_tokenizer.pre_tokenize_str(word)) == 1

    def _completed(self, spec: dict[str, Any]) -> Tokenizer:
        tokenizer = Tokenizer.from_str(json.dumps(spec | {"model": spec["model"] | {"vocab": self.ids}}))
        tokenizer.encode_special_tokens = True
        return tokenizer

    @cached_property
    def unmerged_words(self) -> list[tuple[str, str]]:
        """The words that have an entry which their merges do not lead to, each with the first piece that they do."""
        model = self.tokenizer.model
        model.ignore_merges = False
        tokenized = ((token, model.tokenize(token)) for token in self.tokens[: self.own_size])
        first_pieces = [(token, pieces[0].value) for token, pieces in tokenized if len(pieces) > 1]
        model.ignore_merges = self.spec["model"]["ignore_merges"]
        found = []
        for token, piece in first_pieces:
            text = self.family.text_of(token) if self.family.byte_level else token
            first = self.family.text_of(piece) if self.family.byte_level else piece
            is_entry = token in self.spec["model"]["vocab"] and token not in self.added
            if is_entry and self.is_one_piece(text) and "\ufffd" not in text:
                found.append((text, first))
        return found

    @cached_property
    def config(self) -> dict[str, Any]:
        config = text_config(self.folder)
        if "text_config" not in config:
            return config
        from transformers import CONFIG_MAPPING  # slow to import

        # A nested config lists only what differs from the defaults of its kind.
        kind = config.get("model_type")
        return (CONFIG_MAPPING[kind]().to_dict() if kind in CONFIG_MAPPING else {}) | config

    @property
    def rows(self) -> int:
        """Rows of the output head, which need not be as many as the tokenizer's entries."""
        return int(self.config.get("vocab_size", self.own_size))

    @property
    def head_share(self) -> float:
        """The head's share of the weights that each generated token reads."""
        config = self.config
        if not {"hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"} <= config.keys():
            return HEAD_SHARE_WITHOUT_CONFIG
        width = config["hidden_size"]
        heads = config["num_attention_heads"]
        attention = 2 * (config.get("head_dim") or width // heads) * (heads + config.get("num_key_value_heads", heads))
        inner = config.get("moe_intermediate_size") or config["intermediate_size"]
        feed_forward = 3 * inner * config.get("num_experts_per_tok", 1)
        return float(self.rows / (self.rows + config["num_hidden_layers"] * (attention + feed_forward)))


def _optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}
