"""A tokenizer as llama.cpp holds it. llama.cpp cuts text only in the ways that are built into it."""

import json
from collections.abc import Collection
from typing import Any

import gguf

from vocabx.common.errors import VocabxError
from vocabx.corpus.conversation import Message
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.families import BYTE_TOKEN, llama_cpp_name
from vocabx.tokenizer.pipeline import pipeline_of

KIND = gguf.TokenType
IDS_ONLY = (
    "llama.cpp cannot split text as this model needs. Start llama-server with --no-jinja --chat-template chatml, "
    "and send token ids from its tokenizer.json to /completion."
)
_CLITIC = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_BLANKS = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_TEKKEN = [f"{_LEAD}{_UPPER}*{_LOWER}+", f"{_LEAD}{_UPPER}+{_LOWER}*", r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*", _BLANKS]
_QWEN3_5 = [_CLITIC, _LEAD + r"[\p{L}\p{M}]+", r"\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", _BLANKS]
# llama.cpp's names for patterns that no family is written for, by the pattern and by ignore_merges.
PRE_TOKENIZERS = {("|".join(_TEKKEN), True): "tekken", ("|".join(_QWEN3_5), False): "qwen35"}
_KEYS = gguf.Keys.Tokenizer
# The file has no list of end ids that llama.cpp reads, but it stops at the token under each of these keys.
END_ID_KEYS = (_KEYS.EOS_ID, _KEYS.EOT_ID, _KEYS.EOM_ID, _KEYS.FIM_PAD_ID, _KEYS.FIM_REP_ID, _KEYS.FIM_SEP_ID)
OLLAMA_END_IDS = "tokenizer.ggml.eos_token_ids"


def takes_text(codec: Codec) -> bool:
    """Whether llama.cpp splits a prompt as the model's own tokenizer does."""
    spec = json.loads(codec.reader.to_str())
    if not spec["model"]["byte_fallback"]:
        return _pre_tokenizer_name(spec) is not None
    pipeline = pipeline_of(spec)
    return not (pipeline.cuts or spec["model"]["ignore_merges"] or (pipeline.prefix and joins_unmerged(spec)))


def ids_only_advice(codec: Codec) -> str:
    if codec.tokenizer is not codec.reader:  # it reads as its base does, so no setting would help
        return f"{IDS_ONLY} vLLM takes its chats as text."
    return f"{IDS_ONLY} For a file that takes plain text, set select.write_only=true, or select.method=merges."


def _pre_tokenizer_name(spec: dict[str, Any]) -> str | None:
    pipeline = pipeline_of(spec)
    match pipeline.cuts:
        case [
            {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"},
            {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
        ] if not pipeline.prefix:
            return PRE_TOKENIZERS.get((pattern, spec["model"]["ignore_merges"])) or llama_cpp_name(spec)
    return llama_cpp_name(spec)


def joins_unmerged(spec: dict[str, Any]) -> bool:
    """Whether SentencePiece would read other tokens. It has no list of merges, and joins any two that spell a third."""
    vocab = spec["model"]["vocab"]
    added = {token["content"] for token in spec["added_tokens"]}
    unmerged = vocab.keys() - added - set(map("".join, spec["model"]["merges"]))
    return any(token[:cut] in vocab and token[cut:] in vocab for token in unmerged for cut in range(1, len(token)))


def adds_start_token(codec: Codec) -> bool:
    """Whether an engine is to put it before a prompt. It does that to chats too, so their template must have it."""
    if codec.reader.encode("").ids != [codec.start_id]:
        return False
    prompt = codec.chat.render([Message("user", "?")], generate=True)
    return prompt.startswith(codec.reader.id_to_token(codec.start_id))


def add_tokenizer(writer: gguf.GGUFWriter, codec: Codec, rows: int, eos_token_ids: Collection[int] = ()) -> None:
    """`eos_token_ids` are those that the model's configs list, beside the one that closes a turn."""
    spec = json.loads(codec.reader.to_str())
    plain = takes_text(codec)
    tokens = [codec.reader.id_to_token(token_id) for token_id in range(rows)]
    writer.add_token_list([token or f"[PAD{token_id}]" for token_id, token in enumerate(tokens)])
    writer.add_token_types(_kinds(spec, tokens))
    _add_merges(writer, spec, tokens)
    writer.add_bos_token_id(codec.start_id)
    _add_end_ids(writer, [codec.eos_token_id, *sorted(set(eos_token_ids) - {codec.eos_token_id})])
    writer.add_add_bos_token(adds_start_token(codec))
    writer.add_bool("vocabx.ids_only", not plain)
    template = codec.chat.template or ""
    if not plain:
        writer.add_description(IDS_ONLY)
        # A template that fails stops llama.cpp, with this message, before it can answer from wrong ids.
        template = f"{{{{ raise_exception('{IDS_ONLY}') }}}}{template}"
    if template:
        writer.add_chat_template(template)


def _add_end_ids(writer: gguf.GGUFWriter, eos_token_ids: list[int]) -> None:
    if len(eos_token_ids) > len(END_ID_KEYS):
        raise VocabxError(
            f"the model has {len(eos_token_ids)} end tokens, and llama.cpp takes {len(END_ID_KEYS)}; "
            "shorten eos_token_id in its generation_config.json"
        )
    for key, token_id in zip(END_ID_KEYS, eos_token_ids, strict=False):
        writer.add_uint32(key, token_id)
    writer.add_array(OLLAMA_END_IDS, eos_token_ids)


def _kinds(spec: dict[str, Any], tokens: list[str | None]) -> list[gguf.TokenType]:
    def kind(token: str | None) -> gguf.TokenType:
        is_byte = token and spec["model"]["byte_fallback"] and BYTE_TOKEN.fullmatch(token)
        return KIND.BYTE if is_byte else KIND.NORMAL if token else KIND.UNUSED

    kinds = list(map(kind, tokens))
    for token in spec["added_tokens"]:
        if token["id"] < len(kinds):  # Gemma-3-1B has a token beyond its rows
            kinds[token["id"]] = KIND.CONTROL if token["special"] else KIND.USER_DEFINED
    return kinds


def _add_merges(writer: gguf.GGUFWriter, spec: dict[str, Any], tokens: list[str | None]) -> None:
    merges = spec["model"]["merges"]
    by_bytes = not spec["model"]["byte_fallback"]
    if not by_bytes:  # Ollama takes these for SentencePiece whatever the file says, and crashes without scores
        ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
        writer.add_token_scores([-float(ranks.get(token or "", len(merges))) for token in tokens])
    if not by_bytes and pipeline_of(spec).prefix:  # only llama.cpp's SentencePiece puts a space before a text
        writer.add_tokenizer_model("llama")
        writer.add_add_space_prefix(True)
        return
    writer.add_tokenizer_model("gpt2" if by_bytes else "gemma4")
    if by_bytes:
        writer.add_tokenizer_pre(_pre_tokenizer_name(spec) or "superbpe")
    writer.add_token_merges([" ".join(pair) for pair in merges])
