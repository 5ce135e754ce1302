"""Give a model the rows of a new vocabulary, and mend the token ids in its configs.

This works on the checkpoint's files, so every tensor keeps its type.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel

from vocabx.common.errors import VocabxError
from vocabx.common.files import read_json, write_json
from vocabx.common.hub import INDEXED_BY_TOKEN, PROCESSOR_FILES, SHARD_INDEX, copy_files
from vocabx.model.classes import untie_config
from vocabx.model.load import VOCAB_SIZE_KEYS
from vocabx.model.rows.start import Rows

INPUT_TABLE = re.compile(r"(embed_tokens|embed_in|wte|word_embeddings|tok_embeddings)\.weight$")
OUTPUT_TABLE = re.compile(r"(embed_out|lm_head)\.weight$")
HEAD = "lm_head.weight"
ID_KEY = re.compile(r"(token_(id|ids|index)|suppress_tokens|words_ids)$")


def resize_model(
    base: Path, pieces: Sequence[Sequence[int]], new_ids: Mapping[int, int], started: Rows, folder: Path, *, untie: bool
) -> None:
    """`pieces` holds the base ids behind each new id, and `new_ids` where each kept base id went.

    `started` has the rows of the tokens of several pieces. With `untie`, the head gets a table of its own.
    """
    new_token_ids = [token for token, base_ids in enumerate(pieces) if len(base_ids) > 1]
    config = read_json(base / "config.json")
    parts = [config, config.get("text_config") or {}]
    sizes = {part[key] for part in parts for key in VOCAB_SIZE_KEYS if key in part}
    index = read_json(base / SHARD_INDEX) if (base / SHARD_INDEX).is_file() else {"weight_map": {}}
    resized = 0
    total_bytes = 0
    for file in sorted(base.glob("model*.safetensors")):
        tensors = load_file(file)
        embedding_name = next(filter(INPUT_TABLE.search, tensors), None)
        if untie:
            tensors = {name: tensor for name, tensor in tensors.items() if not name.endswith(HEAD)}  # a stale copy
        if untie and embedding_name:
            # Older vision-language checkpoints nest the whole text model, its head too.
            head_name = f"language_model.{HEAD}" if embedding_name.startswith("language_model.model.") else HEAD
            tensors[head_name] = tensors[embedding_name]
            index["weight_map"][head_name] = file.name
        for name, tensor in tensors.items():
            if INDEXED_BY_TOKEN.search(name) and tensor.ndim and (not sizes or len(tensor) in sizes):
                tensors[name] = mean_rows(tensor, pieces)
                for pattern, rows in zip((INPUT_TABLE, OUTPUT_TABLE), started, strict=True):
                    if pattern.search(name):
                        tensors[name][new_token_ids] = rows.to(tensor.dtype)
                resized += 1
        total_bytes += sum(tensor.nbytes for tensor in tensors.values())
        save_file(tensors, folder / file.name, metadata={"format": "pt"})
    if not resized:
        raise VocabxError(f"no token embedding was found in {base}; use a Llama, Qwen or Gemma architecture")
    if (base / SHARD_INDEX).is_file():
        write_json(folder / SHARD_INDEX, index | {"metadata": {"total_size": total_bytes}})

    copy_files(base, PROCESSOR_FILES, folder)
    (config.get("text_config") or config).setdefault("vocab_size", len(pieces))
    if untie:
        untie_config(config)
    config.pop("tokenizer_class", None)
    write_json(folder / "config.json", mended(config, new_ids, len(pieces)))
    if (base / "generation_config.json").is_file():
        generation = read_json(base / "generation_config.json")
        write_json(folder / "generation_config.json", mended(generation, new_ids, len(pieces)))


@torch.no_grad()
def drop_rows(model: PreTrainedModel, dropped: Collection[int], tokens: int) -> None:
    """Later tokens move up. The tables keep their size, and the rows that are left over become the mean of all."""
    kept = [[token] for token in range(tokens) if token not in dropped]
    for name, table in model.named_parameters() if dropped else ():
        if INDEXED_BY_TOKEN.search(name) and table.ndim and len(table) >= tokens:
            table.copy_(mean_rows(table, kept + [[]] * (len(table) - len(kept))))


def mean_rows(table: torch.Tensor, pieces: Sequence[Sequence[int]]) -> torch.Tensor:
    """Each row is the mean of its pieces' rows; with no piece in the table, the mean of all."""
    present = [[piece for piece in base_ids if piece < len(table)] for base_ids in pieces]
    rows = table[torch.tensor([base_ids[0] if base_ids else 0 for base_ids in present])]
    overall = table.mean(0, dtype=torch.float32)
    for row, base_ids in enumerate(present):
        if len(base_ids) != 1:
            rows[row] = table[base_ids].mean(0, dtype=torch.float32) if base_ids else overall
    return rows


def mended(config: Mapping[str, Any], new_ids: Mapping[int, int], size: int) -> dict[str, Any]:
    result = dict(config)
    for key, value in config.items():
        if key in VOCAB_SIZE_KEYS:
            result[key] = size
        elif ID_KEY.search(key):
            result[key] = _renumbered(value, new_ids)
        elif key == "sequence_bias" and value:
            biases = [[_renumbered([ids], new_ids), bias] for ids, bias in value]
            result[key] = [[whole[0], bias] for whole, bias in biases if whole] or None
        elif isinstance(value, dict):
            result[key] = mended(value, new_ids, size)
    return result


def _renumbered(value: Any, new_ids: Mapping[int, int]) -> Any:
    """An id, a list of ids or a list of sequences, less what names a pruned token."""
    if isinstance(value, int):
        return new_ids.get(value, value if value < 0 else None)
    if not isinstance(value, list):
        return value
    kept = []
    for entry in value:
        ids = entry if isinstance(entry, list) else [entry]
        if all(token in new_ids for token in ids):
            kept.append(_renumbered(entry, new_ids))
    return kept
