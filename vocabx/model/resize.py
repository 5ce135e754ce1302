"""Give a model the rows of a new vocabulary, and mend the token ids in its configs.

This works on the checkpoint's files, so every tensor keeps its type.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from vocabx.common.errors import VocabxError
from vocabx.common.files import read_json, write_json
from vocabx.common.hub import INDEXED_BY_TOKEN, PROCESSOR_FILES, SHARD_INDEX, copy_files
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
    several = [number for number, own in enumerate(pieces) if len(own) > 1]
    config = read_json(base / "config.json")
    sizes = {size for part in (config, config.get("text_config", {})) for key, size in part.items() if _is_size(key)}
    index = read_json(base / SHARD_INDEX) if (base / SHARD_INDEX).is_file() else {"weight_map": {}}
    resized, total_bytes = 0, 0
    for file in sorted(base.glob("model*.safetensors")):
        tensors = load_file(file)
        if untie and (tied := next(filter(INPUT_TABLE.search, tensors), None)):
            tensors[HEAD], index["weight_map"][HEAD] = tensors[tied], file.name
        elif untie:
            tensors.pop(HEAD, None)  # a copy of the embedding
        for name, tensor in tensors.items():
            if INDEXED_BY_TOKEN.search(name) and tensor.ndim and (not sizes or len(tensor) in sizes):
                tensors[name] = mean_rows(tensor, pieces)
                for pattern, rows in zip((INPUT_TABLE, OUTPUT_TABLE), started, strict=True):
                    if pattern.search(name):
                        tensors[name][several] = rows.to(tensor.dtype)
                resized += 1
        total_bytes += sum(tensor.nbytes for tensor in tensors.values())
        save_file(tensors, folder / file.name, metadata={"format": "pt"})
    if not resized:
        raise VocabxError(f"no token embedding was found in {base}; use a Llama, Qwen or Gemma architecture")
    if (base / SHARD_INDEX).is_file():
        write_json(folder / SHARD_INDEX, index | {"metadata": {"total_size": total_bytes}})

    copy_files(base, PROCESSOR_FILES, folder)
    (config.get("text_config") or config).setdefault("vocab_size", len(pieces))
    for part in (config, config.get("text_config", {})) if untie else ():
        part["tie_word_embeddings"] = False
    config.pop("tokenizer_class", None)
    write_json(folder / "config.json", mended(config, new_ids, len(pieces)))
    if (base / "generation_config.json").is_file():
        generation = read_json(base / "generation_config.json")
        write_json(folder / "generation_config.json", mended(generation, new_ids, len(pieces)))


def mean_rows(table: torch.Tensor, pieces: Sequence[Sequence[int]]) -> torch.Tensor:
    """Each row is the mean of its pieces' rows; with no piece in the table, the mean of all."""
    present = [[piece for piece in own if piece < len(table)] for own in pieces]
    rows = table[torch.tensor([own[0] if own else 0 for own in present])]
    overall = table.mean(0, dtype=torch.float32)
    for row, own in enumerate(present):
        if len(own) != 1:
            rows[row] = table[own].mean(0, dtype=torch.float32) if own else overall
    return rows


def mended(config: Mapping[str, Any], new_ids: Mapping[int, int], size: int) -> dict[str, Any]:
    result = dict(config)
    for key, value in config.items():
        if _is_size(key):
            result[key] = size
        elif ID_KEY.search(key):
            result[key] = _renumbered(value, new_ids)
        elif key == "sequence_bias" and value:
            biases = [[_renumbered([ids], new_ids), bias] for ids, bias in value]
            result[key] = [[whole[0], bias] for whole, bias in biases if whole] or None
        elif isinstance(value, dict):
            result[key] = mended(value, new_ids, size)
    return result


def _is_size(key: str) -> bool:
    return key in ("vocab_size", "vocab_size_per_layer_input")


def _renumbered(value: Any, new_ids: Mapping[int, int]) -> Any:
    """An id, a list of ids or a list of sequences, less what names a pruned token."""
    if isinstance(value, int):
        return new_ids.get(value, value if value < 0 else None)
    if not isinstance(value, list):
        return value
    whole = [item for item in value if all(i in new_ids for i in (item if isinstance(item, list) else [item]))]
    return [_renumbered(item, new_ids) for item in whole]
