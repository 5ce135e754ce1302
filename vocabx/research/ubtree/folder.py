"""A drafter's folder: `drafter.json`, `selector.safetensors`, `shortlist.safetensors` and `proposer/`."""

import shutil
from pathlib import Path

import torch
from pydantic import PositiveInt
from safetensors.torch import load_file, save_file

from vocabx.common.errors import VocabxError
from vocabx.common.files import write_json
from vocabx.config.stored import Versioned, read_stored
from vocabx.model.decoder import Decoder
from vocabx.model.identity import identity_of, reading_weights
from vocabx.model.packed_linear import pack_linear_layers
from vocabx.research.ubtree.drafter import Drafter
from vocabx.research.ubtree.proposer import Proposer
from vocabx.research.ubtree.selector import Selector
from vocabx.research.ubtree.tree import Shape

RECORD, PROPOSER, SELECTOR, SHORTLIST = "drafter.json", "proposer", "selector.safetensors", "shortlist.safetensors"


class Record(Versioned):
    target: dict[str, str]
    candidates: PositiveInt
    nodes: PositiveInt
    width: PositiveInt
    lookup: bool


def save_proposer(proposer: Proposer, shortlist: torch.Tensor, folder: Path) -> None:
    proposer.save(folder / PROPOSER)
    save_file({"ids": shortlist}, folder / SHORTLIST)


def load_proposer(folder: Path, device: torch.device) -> tuple[Proposer, torch.Tensor]:
    proposer = Proposer.load(folder / PROPOSER, device)
    pack_linear_layers(proposer)
    return proposer, load_file(folder / SHORTLIST, str(device))["ids"]


def load_selector(file: Path, proposer: Proposer) -> Selector:
    selector = Selector(proposer.config.hidden_size, proposer.config.block_size - 1)
    selector.load_state_dict(load_file(file))
    return selector.to(proposer.norm.weight.device).requires_grad_(False)


def write_drafter(drafter: Drafter, model: Path, proposer: Path, selector: Path, folder: Path) -> None:
    """`proposer` is what `save_proposer` wrote, and `selector` the file of that part."""
    shutil.copytree(proposer, folder, dirs_exist_ok=True)
    shutil.copyfile(selector, folder / SELECTOR)
    sizes = {"candidates": drafter.candidates, **drafter.shape._asdict()}
    write_json(folder / RECORD, Record(target=identity_of(model), lookup=drafter.lookup, **sizes))


def record_of(folder: Path, model: Path) -> Record:
    """Refuses a drafter that was trained for another model."""
    if not (folder / RECORD).is_file():
        raise VocabxError(f"there is no drafter at {folder}; `vocabx run draft` writes them into models/drafters")
    record = read_stored(Record, folder / RECORD)
    for part, digest in identity_of(model).items():
        if record.target.get(part) != digest:
            raise VocabxError(
                f"the drafter {folder} was not trained for the {part} of {model}; name its own model, "
                "or train a new one with `vocabx run draft`"
            )
    return record


def load_drafter(folder: Path, target: Decoder) -> Drafter:
    record = record_of(folder, target.folder)
    with reading_weights(folder):
        proposer, shortlist = load_proposer(folder, target.device)
        selector = load_selector(folder / SELECTOR, proposer)
    return Drafter(proposer, selector, shortlist, record.candidates, Shape(record.nodes, record.width), record.lookup)
