"""An adapter's folder: `adapter.json`, and safetensors of the patcher, the adapter and the body's attention."""

from pathlib import Path

import torch
from pydantic import PositiveInt
from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel

from vocabx.common.errors import VocabxError
from vocabx.common.files import write_json
from vocabx.config.layout import BYTE_RECORD
from vocabx.config.sections.research import Bytes
from vocabx.config.stored import Versioned, read_stored
from vocabx.model.identity import identity_of, reading_weights
from vocabx.model.weights import weights_folder
from vocabx.research.kazbyte.adapter import Adapter
from vocabx.research.kazbyte.model import ByteModel
from vocabx.research.kazbyte.old_tokens import OldTokens
from vocabx.research.kazbyte.patcher import Patcher
from vocabx.tokenizer.base import Base

PATCHER, ADAPTER, ATTENTION = "patcher.safetensors", "adapter.safetensors", "attention.safetensors"


class Record(Versioned):
    base: str  # a hub name or a folder
    digests: dict[str, str]  # of its weights and vocabulary
    width: PositiveInt
    layers: PositiveInt
    token_rows: bool
    spelling: bool = False
    attention: bool  # whether the folder holds trained Q, K, V and O matrices

    @classmethod
    def of(cls, base: str, options: Bytes, *, attention: bool) -> "Record":
        name = str(Path(base).expanduser().resolve()) if Path(base).expanduser().is_dir() else base
        shape = options.model_dump(include={"width", "layers", "token_rows", "spelling"})
        digests = identity_of(weights_folder(base))
        return cls(base=name, digests=digests, attention=attention, **shape)


def save_module(module: torch.nn.Module, file: Path) -> None:
    # Copied, since cuDNN keeps an LSTM's weights in one block, which safetensors refuses.
    save_file({name: weight.clone() for name, weight in module.state_dict().items()}, file)


def load_patcher(file: Path, shape: Bytes | Record, device: torch.device) -> Patcher:
    patcher = Patcher(shape.width, shape.layers, shape.spelling)
    patcher.load_state_dict(load_file(file))
    return patcher.to(device).requires_grad_(False).eval()


def save_adapter(model: ByteModel, record: Record, folder: Path) -> None:
    save_module(model.patcher, folder / PATCHER)
    save_module(model.adapter, folder / ADAPTER)
    if record.attention:
        save_file({name: weight.detach() for name, weight in model.attention.items()}, folder / ATTENTION)
    write_json(folder / BYTE_RECORD, record)


def base_of(folder: Path) -> Path:
    """The folder of the base that the adapter names. Refuses one that it was not trained on."""
    record = read_stored(Record, folder / BYTE_RECORD)
    try:
        weights = weights_folder(record.base)
    except VocabxError as error:
        raise VocabxError(f'{error}. If it has moved, change "base" in {folder / BYTE_RECORD}') from None
    if changed := [part for part, digest in identity_of(weights).items() if record.digests.get(part) != digest]:
        raise VocabxError(
            f"the adapter {folder} was not trained for the {changed[0]} that {record.base} has now; point "
            f'"base" in {BYTE_RECORD} at the earlier model, or train a new one with `vocabx run bytes`'
        )
    return weights


def load_adapter(folder: Path, base: PreTrainedModel) -> ByteModel:
    """`base` is loaded from `base_of(folder)`. It takes on the adapter's attention, if that is trained."""
    record = read_stored(Record, folder / BYTE_RECORD)
    body_width = base.get_input_embeddings().embedding_dim
    adapter = Adapter(record.width, record.layers, body_width, record.token_rows, record.spelling)
    with reading_weights(folder):
        adapter.load_state_dict(load_file(folder / ADAPTER))
        patcher = load_patcher(folder / PATCHER, record, base.device)
        trained = load_file(folder / ATTENTION) if record.attention else {}
    adapter = adapter.to(base.device).requires_grad_(False).eval()
    model = ByteModel(patcher, adapter, base, OldTokens(Base(base.name_or_path)))
    for name, weight in model.attention.items() if trained else ():
        weight.detach().copy_(trained[name])
    return model
