"""An adapter's folder: `adapter.json`, and safetensors of the patcher, the adapter and the body's attention."""

from pathlib import Path

import torch
from pydantic import PositiveInt
from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel

from vocabx.common.errors import VocabxError
from vocabx.common.files import write_json
from vocabx.config.layout import BYTE_RECORD
from vocabx.config.stored import Versioned, read_stored
from vocabx.model.identity import identity_of, reading_weights
from vocabx.model.weights import weights_folder
from vocabx.research.kazbyte.adapter import Adapter
from vocabx.research.kazbyte.base_tokens import BaseTokens
from vocabx.research.kazbyte.model import ByteModel
from vocabx.research.kazbyte.patcher import Patcher
from vocabx.tokenizer.base import Base

PATCHER = "patcher.safetensors"
ADAPTER = "adapter.safetensors"
ATTENTION = "attention.safetensors"


class AdapterConfig(Versioned):
    base: str  # a hub name or a folder
    digests: dict[str, str]  # of its weights and vocabulary
    width: PositiveInt
    layers: PositiveInt
    token_rows: bool
    spelling: bool = False  # adapters of the first design do not have the key
    attention: bool  # whether the folder holds trained Q, K, V and O matrices


def save_module(module: torch.nn.Module, file: Path) -> None:
    # Copied, since cuDNN keeps an LSTM's weights in one block, which safetensors refuses.
    save_file({name: weight.clone() for name, weight in module.state_dict().items()}, file)


def load_patcher(file: Path, width: int, num_layers: int, device: torch.device, *, whole_words: bool) -> Patcher:
    patcher = Patcher(width, num_layers, whole_words)
    patcher.load_state_dict(load_file(file))
    return patcher.to(device).requires_grad_(False).eval()


def save_adapter(model: ByteModel, base_name: str, folder: Path, *, with_attention: bool) -> None:
    """The base is named, not copied."""
    adapter = model.adapter
    save_module(model.patcher, folder / PATCHER)
    save_module(adapter, folder / ADAPTER)
    if with_attention:
        save_file({name: weight.detach() for name, weight in model.attention_weights.items()}, folder / ATTENTION)
    base_path = Path(base_name).expanduser()
    config = AdapterConfig(
        base=str(base_path.resolve()) if base_path.is_dir() else base_name,
        digests=identity_of(weights_folder(base_name)),
        width=adapter.encoder.symbols.embedding_dim,
        layers=len(adapter.decoder),
        token_rows=adapter.from_rows is not None,
        spelling=adapter.spelling,
        attention=with_attention,
    )
    write_json(folder / BYTE_RECORD, config)


def base_folder_of(folder: Path) -> Path:
    """The weights of the base that the adapter names. Refuses one that it was not trained on."""
    config = read_stored(AdapterConfig, folder / BYTE_RECORD)
    try:
        weights = weights_folder(config.base)
    except VocabxError as error:
        raise VocabxError(f'{error}. If it has moved, change "base" in {folder / BYTE_RECORD}') from None
    for part, digest in identity_of(weights).items():
        if config.digests.get(part) != digest:
            raise VocabxError(
                f"the adapter {folder} was not trained for the {part} that {config.base} has now; point "
                f'"base" in {BYTE_RECORD} at the earlier model, or train a new one with `vocabx run bytes`'
            )
    return weights


def load_adapter(folder: Path, base: PreTrainedModel) -> ByteModel:
    """`base` is loaded from `base_folder_of(folder)`. It takes on the adapter's attention, if that is trained."""
    config = read_stored(AdapterConfig, folder / BYTE_RECORD)
    body_width = base.get_input_embeddings().embedding_dim
    adapter = Adapter(config.width, config.layers, body_width, token_rows=config.token_rows, spelling=config.spelling)
    with reading_weights(folder):
        adapter.load_state_dict(load_file(folder / ADAPTER))
        patcher = load_patcher(folder / PATCHER, config.width, config.layers, base.device, whole_words=config.spelling)
        trained_attention = load_file(folder / ATTENTION) if config.attention else {}
    adapter = adapter.to(base.device).requires_grad_(False).eval()
    model = ByteModel(patcher, adapter, base, BaseTokens(Base(base.name_or_path)))
    if trained_attention:
        for name, weight in model.attention_weights.items():
            weight.detach().copy_(trained_attention[name])
    return model
