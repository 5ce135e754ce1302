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
from vocabx.research.ubtree.tree import TreeShape

CONFIG = "drafter.json"
PROPOSER = "proposer"
SELECTOR = "selector.safetensors"
SHORTLIST = "shortlist.safetensors"


class DrafterConfig(Versioned):
    target: dict[str, str]  # digests of its weights and vocabulary
    candidates: PositiveInt
    nodes: PositiveInt
    width: PositiveInt
    lookup: bool


def save_proposer(proposer: Proposer, shortlist: torch.Tensor, folder: Path) -> None:
    proposer.save(folder / PROPOSER)
    save_file({"ids": shortlist}, folder / SHORTLIST)


def load_proposer(folder: Path, device: torch.device) -> Proposer:
    proposer = Proposer.load(folder / PROPOSER, device)
    pack_linear_layers(proposer)
    return proposer


def load_shortlist(folder: Path, device: torch.device) -> torch.Tensor:
    return load_file(folder / SHORTLIST, str(device))["ids"]


def load_selector(file: Path, proposer: Proposer) -> Selector:
    selector = Selector(proposer.config.hidden_size, proposer.config.block_size - 1)
    selector.load_state_dict(load_file(file))
    return selector.to(proposer.norm.weight.device).requires_grad_(False)


def write_drafter(drafter: Drafter, model: Path, proposer_folder: Path, selector_file: Path, folder: Path) -> None:
    """`proposer_folder` is what `save_proposer` wrote."""
    shutil.copytree(proposer_folder, folder, dirs_exist_ok=True)
    shutil.copyfile(selector_file, folder / SELECTOR)
    config = DrafterConfig(
        target=identity_of(model),
        candidates=drafter.candidates,
        nodes=drafter.shape.nodes,
        width=drafter.shape.width,
        lookup=drafter.lookup,
    )
    write_json(folder / CONFIG, config)


def read_config(folder: Path, model: Path) -> DrafterConfig:
    """Refuses a drafter that was trained for another model."""
    if not (folder / CONFIG).is_file():
        raise VocabxError(f"there is no drafter at {folder}; `vocabx run draft` writes them into models/drafters")
    config = read_stored(DrafterConfig, folder / CONFIG)
    for part, digest in identity_of(model).items():
        if config.target.get(part) != digest:
            raise VocabxError(
                f"the drafter {folder} was not trained for the {part} of {model}; name its own model, "
                "or train a new one with `vocabx run draft`"
            )
    return config


def load_drafter(folder: Path, target: Decoder) -> Drafter:
    config = read_config(folder, target.folder)
    with reading_weights(folder):
        proposer = load_proposer(folder, target.device)
        shortlist = load_shortlist(folder, target.device)
        selector = load_selector(folder / SELECTOR, proposer)
    shape = TreeShape(config.nodes, config.width)
    return Drafter(proposer, selector, shortlist, config.candidates, shape, config.lookup)
