"""Find a model's files: in a folder, or on the Hugging Face hub."""

from pathlib import Path

from vocabx.errors import VocabxError

DESCRIPTION_FILES = [
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
]
WEIGHT_FILES = ["model*.safetensors", "model.safetensors.index.json"]


def model_folder(name: str, *, weights: bool = False) -> Path:
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _download(name, DESCRIPTION_FILES + WEIGHT_FILES * weights)
    if not (folder / "tokenizer.json").is_file():
        raise VocabxError(f"the model {name} has no tokenizer.json; save its fast tokenizer into that folder")
    if weights and not ((folder / "config.json").is_file() and any(folder.glob(WEIGHT_FILES[0]))):
        raise VocabxError(f"the model {name} has no config.json and model.safetensors; name one with its weights")
    return folder


def _download(name: str, files: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=files))
    except (OSError, ValueError) as error:
        raise VocabxError(
            f"the model {name} is not a folder, and the hub does not give it ({type(error).__name__}); "
            "check the name, or run `hf auth login` if the model is gated"
        ) from None
