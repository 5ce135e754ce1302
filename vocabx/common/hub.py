"""Find a model's files: in a folder, or on the Hugging Face hub."""

import re
from contextlib import suppress
from pathlib import Path

from vocabx.common.errors import VocabxError
from vocabx.common.files import read_json

_TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"]
DESCRIPTION_FILES = [*_TOKENIZER_FILES, "config.json", "generation_config.json"]
SHARD_INDEX = "model.safetensors.index.json"
WEIGHT_FILES = ["model*.safetensors", SHARD_INDEX]
INDEXED_BY_TOKEN = re.compile(r"embed_tokens|embed_in|embed_out|lm_head|wte|word_embeddings|tok_embeddings")


def model_folder(name: str, *, weights: bool = False) -> Path:
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _download(name, weights)
    if not (folder / "tokenizer.json").is_file():
        raise VocabxError(f"the model {name} has no tokenizer.json; save its fast tokenizer into that folder")
    if weights and not ((folder / "config.json").is_file() and any(folder.glob(WEIGHT_FILES[0]))):
        raise VocabxError(f"the model {name} has no config.json and model.safetensors; name one with its weights")
    return folder


def _download(name: str, weights: bool) -> Path:
    """File by file, as transformers does: not every mirror of the hub lists a model's files."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        folder = Path(hf_hub_download(name, "tokenizer.json")).parent  # named after the model's commit
        for file in DESCRIPTION_FILES + ["model.safetensors", SHARD_INDEX] * weights:
            with suppress(EntryNotFoundError):
                hf_hub_download(name, file, revision=folder.name)
        if weights and (folder / SHARD_INDEX).is_file():
            for shard in sorted(set(read_json(folder / SHARD_INDEX)["weight_map"].values())):
                hf_hub_download(name, shard, revision=folder.name)
    except (OSError, ValueError) as error:
        raise VocabxError(
            f"the model {name} is not a folder, and the hub does not give it ({type(error).__name__}); "
            "check the name and that it has a tokenizer.json, or run `hf auth login` if the model is gated"
        ) from None
    return folder
