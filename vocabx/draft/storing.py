"""A drafter's folder: `drafter.json`, `selector.safetensors`, `shortlist.safetensors` and `proposer/`."""

import shutil
from pathlib import Path

import torch
from pydantic import BaseModel, PositiveInt, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from vocabx.draft.drafter import Drafter
from vocabx.draft.proposer import Proposer
from vocabx.draft.selector import Selector
from vocabx.draft.target import Target, store_by_columns
from vocabx.draft.tree import Shape
from vocabx.errors import VocabxError
from vocabx.files import digest_of, read_json, write_json
from vocabx.hub import WEIGHT_FILES
from vocabx.layout import FORMAT

RECORD, PROPOSER, SELECTOR, SHORTLIST = "drafter.json", "proposer", "selector.safetensors", "shortlist.safetensors"


class Record(BaseModel):
    format: int
    target: dict[str, str]
    candidates: PositiveInt
    nodes: PositiveInt
    width: PositiveInt
    lookup: bool


def identity_of(model: Path) -> dict[str, str]:
    return {
        "vocabulary": digest_of([model / "tokenizer.json"]),
        "weights": digest_of(sorted(model.glob(WEIGHT_FILES[0]))),
    }


def save_proposer(proposer: Proposer, shortlist: torch.Tensor, folder: Path) -> None:
    proposer.save(folder / PROPOSER)
    save_file({"ids": shortlist}, folder / SHORTLIST)


def load_proposer(folder: Path, device: torch.device) -> tuple[Proposer, torch.Tensor]:
    proposer = Proposer.load(folder / PROPOSER, device)
    if device.type == "cpu":
        store_by_columns(proposer)
    return proposer, load_file(folder / SHORTLIST, str(device))["ids"]


def load_selector(file: Path, proposer: Proposer) -> Selector:
    selector = Selector(proposer.config.hidden_size, proposer.config.block_size - 1)
    selector.load_state_dict(load_file(file))
    return selector.to(proposer.fc.weight.device).requires_grad_(False)


def write_drafter(drafter: Drafter, model: Path, proposer: Path, selector: Path, folder: Path) -> None:
    """`proposer` is what `save_proposer` wrote, and `selector` the file of that part."""
    shutil.copytree(proposer, folder, dirs_exist_ok=True)
    shutil.copyfile(selector, folder / SELECTOR)
    sizes = {"candidates": drafter.candidates, **drafter.shape._asdict()}
    write_json(
        folder / RECORD, Record(format=FORMAT, target=identity_of(model), lookup=drafter.lookup, **sizes).model_dump()
    )


def record_of(folder: Path, model: Path) -> Record:
    """Refuses a drafter that was trained for another model."""
    if not (folder / RECORD).is_file():
        raise VocabxError(f"there is no drafter at {folder}; `vocabx run draft` writes them into models/drafters")
    content = read_json(folder / RECORD)
    if isinstance(content, dict) and content.get("format", FORMAT) != FORMAT:
        raise VocabxError(f"{folder / RECORD} has a format that this vocabx does not know; upgrade vocabx")
    try:
        record = Record.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        raise VocabxError(f"{folder / RECORD} is damaged ({fault['loc']}: {fault['msg']}); restore it") from None
    for part, digest in identity_of(model).items():
        if record.target.get(part) != digest:
            raise VocabxError(
                f"the drafter {folder} was not trained for the {part} of {model}; name its own model, "
                "or train a new one with `vocabx run draft`"
            )
    return record


def load_drafter(folder: Path, target: Target) -> Drafter:
    record = record_of(folder, target.folder)
    try:
        proposer, shortlist = load_proposer(folder, target.device)
        selector = load_selector(folder / SELECTOR, proposer)
    except (SafetensorError, FileNotFoundError, ValueError) as error:
        raise VocabxError(f"the drafter {folder} is damaged ({error}); restore it with `dvc checkout`") from None
    return Drafter(proposer, selector, shortlist, record.candidates, Shape(record.nodes, record.width), record.lookup)
