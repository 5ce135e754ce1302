"""A tokenizer as llama.cpp holds it. llama.cpp cuts text only in the ways that are built into it."""

import json
from typing import Any

import gguf

from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.families import BYTE_TOKEN, llama_cpp_name
from vocabx.tokenizer.pipeline import pipeline_of

KIND = gguf.TokenType
IDS_ONLY = (
    "llama.cpp cannot split text as this model needs. Start llama-server with --no-jinja --chat-template chatml, "
    "and send token ids from its tokenizer.json to /completion."
)


def takes_text(codec: Codec) -> bool:
    """Whether llama.cpp splits a prompt as the model's own tokenizer does."""
    spec = json.loads(codec.reader.to_str())
    if not spec["model"]["byte_fallback"]:
        return llama_cpp_name(spec) is not None
    pipeline = pipeline_of(spec)
    return not (pipeline.cuts or spec["model"]["ignore_merges"] or (pipeline.prefix and _joins_unmerged(spec)))


def _joins_unmerged(spec: dict[str, Any]) -> bool:
    """SentencePiece has no list of merges: it joins any two tokens that spell a third."""
    vocab, added = spec["model"]["vocab"], {token["content"] for token in spec["added_tokens"]}
    unmerged = vocab.keys() - added - set(map("".join, spec["model"]["merges"]))
    return any(own[:cut] in vocab and own[cut:] in vocab for own in unmerged for cut in range(1, len(own)))


def add_tokenizer(writer: gguf.GGUFWriter, codec: Codec, rows: int) -> None:
    spec, plain = json.loads(codec.reader.to_str()), takes_text(codec)
    tokens = [codec.reader.id_to_token(number) for number in range(rows)]
    writer.add_token_list([token or f"[PAD{number}]" for number, token in enumerate(tokens)])
    writer.add_token_types(_kinds(spec, tokens))
    _add_merges(writer, spec, tokens)
    writer.add_bos_token_id(codec.start_id)
    writer.add_eos_token_id(codec.end_id)
    writer.add_add_bos_token(codec.reader.encode("").ids == [codec.start_id])
    writer.add_bool("vocabx.ids_only", not plain)
    template = codec.chat.template or ""
    if not plain:
        writer.add_description(IDS_ONLY)
        # A template that fails stops llama.cpp, with this message, before it can answer from wrong ids.
        template = f"{{{{ raise_exception('{IDS_ONLY}') }}}}{template}"
    if template:
        writer.add_chat_template(template)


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
    merges, by_bytes = spec["model"]["merges"], not spec["model"]["byte_fallback"]
    if not by_bytes and pipeline_of(spec).prefix:  # only llama.cpp's SentencePiece puts a space before a text
        ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(ranks.get(token or "", len(merges))) for token in tokens])
        writer.add_add_space_prefix(True)
        return
    writer.add_tokenizer_model("gpt2" if by_bytes else "gemma4")
    if by_bytes:
        writer.add_tokenizer_pre(llama_cpp_name(spec) or "superbpe")
    writer.add_token_merges([" ".join(pair) for pair in merges])
