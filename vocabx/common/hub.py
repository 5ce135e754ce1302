"""Find a model's files: in a folder, or on the Hugging Face hub."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from safetensors import SafetensorError, safe_open

from vocabx.common.errors import VocabxError
from vocabx.common.files import digest_of, file_times, read_json, replacing_folder, write_files, write_json

NAMED_TEMPLATES = "additional_chat_templates/*.jinja"
TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"]
ANSWER_TOKENIZER = "answer_tokenizer.json"  # of a model that writes tokens which it never reads in a prompt
TOKENIZER_FILES += [NAMED_TEMPLATES.replace("*", "tool_use"), ANSWER_TOKENIZER]
CONFIG_FILES = ["config.json", "generation_config.json"]
DESCRIPTION_FILES = [*TOKENIZER_FILES, *CONFIG_FILES]
# A server looks for these if the model also takes images.
PROCESSOR_FILES = ["preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json"]
PROCESSOR_FILES += ["chat_template.json"]
SHARD_INDEX = "model.safetensors.index.json"
WEIGHT_FILES = ["model*.safetensors", SHARD_INDEX]
PICKLED_FILES = ["pytorch_model*.bin", "pytorch_model.bin.index.json"]
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_FILES = ["adapter_model.safetensors", "adapter_model.bin"]
LACKING_STATUSES = (401, 403, 404, 410)
INDEXED_BY_TOKEN = re.compile(r"embed_tokens|embed_in|embed_out|lm_head|wte|word_embeddings|tok_embeddings")


def model_folder(name: str) -> Path:
    """Where its tokenizer and configs are. An adapter has its base's, but for a tokenizer of its own."""
    folder = source_of(name)
    base = base_of(folder)
    if base:
        return _adapter_description(folder, model_folder(base))
    if not (folder / "tokenizer.json").is_file():
        raise VocabxError(f"the model {name} has no tokenizer.json; save its fast tokenizer into that folder")
    return folder


def _adapter_description(adapter: Path, base: Path) -> Path:
    described = cached_for(adapter, base) / "configs"
    if described.is_dir():
        return described
    with replacing_folder(described) as temporary:
        copy_files(base, CONFIG_FILES, temporary)
        copy_files(adapter if (adapter / "tokenizer.json").is_file() else base, TOKENIZER_FILES, temporary)
        copy_files(adapter, ["chat_template.jinja", "generation_config.json"], temporary)
        rows = saved_table_rows(_shapes_in(adapter / ADAPTER_FILES[0]))
        if rows:
            config = read_json(temporary / "config.json")
            (config.get("text_config") or config)["vocab_size"] = rows
            write_json(temporary / "config.json", config)
    return described


def saved_table_rows(shapes: Mapping[str, Sequence[int]]) -> int | None:
    """The rows of the token tables that an adapter holds whole, as it does if its training resized them."""
    for name, shape in shapes.items():
        if INDEXED_BY_TOKEN.search(name) and name.endswith(".weight") and "lora_" not in name:
            return shape[0]
    return None


def _shapes_in(file: Path) -> dict[str, list[int]]:
    if not file.is_file():
        return {}
    try:
        with safe_open(file, "numpy") as tensors:
            return {name: tensors.get_slice(name).get_shape() for name in tensors.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise VocabxError(f"{file} is damaged ({error}); save or fetch it again") from None


def source_of(name: str, *, weights: bool = False) -> Path:
    """The folder as it was saved. From the hub, the weights are fetched only if they are wanted."""
    folder = Path(name).expanduser()
    return folder if folder.is_dir() else _download(name, weights)


def base_of(folder: Path) -> str | None:
    """The model that an adapter was trained on; None if the folder is not an adapter's."""
    if not (folder / ADAPTER_CONFIG).is_file():
        return None
    if files_in(folder, [*WEIGHT_FILES, *PICKLED_FILES]):
        raise VocabxError(f"{folder} holds both an adapter and a whole model; move out the one that you do not serve")
    name = read_json(folder / ADAPTER_CONFIG).get("base_model_name_or_path")
    if not name:
        raise VocabxError(f"{folder / ADAPTER_CONFIG} names no base model; set its base_model_name_or_path")
    # A relative path is from wherever the training ran.
    nearby = (parent / name for parent in (*folder.resolve().parents, Path.cwd()))
    found = next((path.resolve() for path in nearby if (path / "config.json").is_file()), None)
    if found == folder.resolve() or (not found and name.startswith(("/", "."))):
        raise VocabxError(f"there is no base model at {name}; set base_model_name_or_path in {folder / ADAPTER_CONFIG}")
    return str(found or name)


def weights_identity(name: str) -> str:
    """No whole model is downloaded for it: a hub folder is named after the model's commit."""
    folder = source_of(name)
    kinds = WEIGHT_FILES
    if not files_in(folder, kinds):
        kinds = [*PICKLED_FILES, ADAPTER_CONFIG, *ADAPTER_FILES]
    identity = digest_of(files_in(folder, kinds)) if Path(name).expanduser().is_dir() else folder.name
    base = base_of(folder)
    return f"{identity} on {weights_identity(base)}" if base else identity


def cached_for(*sources: Path) -> Path:
    """Where what is made from these folders is kept, for as long as they stay the same."""
    from huggingface_hub import cached_assets_path

    state = ascii([file_times(source.resolve()) for source in sources])
    return Path(cached_assets_path("vocabx", "models", hashlib.sha256(state.encode()).hexdigest()[:32]))


def files_in(folder: Path, patterns: Iterable[str]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def copy_files(source: Path, patterns: Iterable[str], target: Path) -> None:
    for file in files_in(source, patterns):
        write_files([file], target / file.parent.relative_to(source))


def _download(name: str, weights: bool) -> Path:
    """File by file, as transformers does: not every mirror of the hub lists a model's files."""

    def fetched(file: str) -> bool:
        return _fetch(name, file, folder.name) is not None

    lacking = VocabxError(
        f"the model {name} is not a folder, and the hub does not give it; "
        "check the name and that it has a tokenizer.json, or run `hf auth login` if the model is gated"
    )
    first = _fetch(name, "tokenizer.json") or _fetch(name, ADAPTER_CONFIG)
    if not first:
        raise lacking
    folder = first.parent
    for file in DESCRIPTION_FILES + (PROCESSOR_FILES if weights else []):
        if file != ANSWER_TOKENIZER:
            fetched(file)
    kinds = ["model.safetensors", SHARD_INDEX, "pytorch_model.bin", PICKLED_FILES[1]]
    kinds = ADAPTER_FILES if not (folder / "config.json").is_file() and fetched(ADAPTER_CONFIG) else kinds
    # An adapter is small, and only its weights tell whether it resized the token tables.
    found = next(filter(fetched, kinds), "") if weights or kinds == ADAPTER_FILES else ""
    if found.endswith(".json"):
        shards = sorted(set(read_json(folder / found)["weight_map"].values()))
        if not all(map(fetched, shards)):
            raise lacking
    return folder


def _fetch(name: str, file: str, revision: str = "main") -> Path | None:
    """None if the hub lacks the file or withholds it. Silence is no such answer, unless the user is offline."""
    from huggingface_hub import hf_hub_download, is_offline_mode, try_to_load_from_cache
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except ValueError:  # not a hub name
        return None
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        refused = response is not None and response.status_code in LACKING_STATUSES
        if refused or is_offline_mode() or try_to_load_from_cache(name, file, revision=revision):  # it said so once
            return None
    raise VocabxError(
        f"the model {name} is not a folder, and the hub did not answer for its {file}; check the name and the "
        "network, or set HF_HUB_OFFLINE=1 if the model is in the cache"
    )
