"""What a drafter learns from: the target's own answers and its states on them, in one file for each packed row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from vocabx.common.progress import tracked
from vocabx.model.decoder import Decoder
from vocabx.model.load import attention_span, mask_for
from vocabx.research.ubtree.proposer import taps_of
from vocabx.serving.exchange import Request, by_length
from vocabx.serving.greedy import decode_greedily
from vocabx.training.packing import Example, pack

ROW_TOKENS = 640
NO_LABEL = -100


class Blocks(NamedTuple):
    newest: torch.Tensor
    positions: torch.Tensor
    visible: torch.Tensor  # the places of the row that the target has read by then
    labels: torch.Tensor  # the tokens that follow, and NO_LABEL beyond the answer's end
    final: torch.Tensor  # the target's state where it chose each of them


@dataclass(frozen=True)
class CachedRow:
    """`ids`, `positions` and `tapped` are for each place of the row; the others, for each token of its answers."""

    ids: torch.Tensor
    positions: torch.Tensor
    tapped: torch.Tensor
    answers: torch.Tensor
    left: torch.Tensor  # tokens after it in its answer
    places: torch.Tensor  # where the target chose it
    final: torch.Tensor
    visible: torch.Tensor

    @classmethod
    def load(cls, file: Path, device: torch.device) -> "CachedRow":
        return cls(**load_file(file, str(device)))

    def blocks(self, count: int, depths: int) -> Blocks:
        """At random anchors."""
        anchors = self.left.nonzero()[:, 0]
        anchors = anchors[torch.randperm(len(anchors))[:count]]
        steps = torch.arange(1, depths + 1, device=anchors.device)
        ahead = (anchors[:, None] + steps).clamp(max=len(self.answers) - 1)
        labels = self.answers[ahead].masked_fill(steps > self.left[anchors, None], NO_LABEL)
        positions = self.positions[self.places[anchors]] + 1
        return Blocks(self.answers[anchors], positions, self.visible[anchors], labels, self.final[ahead])


def regenerated(target: Decoder, requests: Sequence[Request], temperature: float, batch_size: int) -> list[Example]:
    """Those of the target's answers that have anything to draft, in the order of the requests."""
    torch.manual_seed(0)
    batches, answers = by_length(requests, batch_size), dict[int, list[int]]()
    for batch in tracked(batches, f"answering at temperature {temperature:g}", len(batches)):
        prompts, limit = [requests[number].ids for number in batch], requests[0].max_tokens
        decoded = decode_greedily(target.model, prompts, target.end_ids, limit, temperature)
        answers.update(zip(batch, decoded.answers, strict=True))
    return [Example(request.ids, answers[number]) for number, request in enumerate(requests) if answers[number][1:]]


@torch.no_grad()
def write_states(target: Decoder, examples: Sequence[Example], folder: Path) -> None:
    folder.mkdir()
    left = (count for example in examples for count in reversed(range(len(example.answer))))
    rows = list(pack(examples, min(ROW_TOKENS, attention_span(target.model))))
    for number, row in enumerate(tracked(rows, "caching states", len(rows))):
        mask = mask_for(target.model, row.visible)
        reading = target.run(target.embed(row.ids.to(target.device)), row.positions, mask, taps_of(target), None)
        final, tapped = (states.bfloat16() for states in reading)
        in_line = row.positions <= row.positions[0, row.predicting, None]
        cached = CachedRow(
            ids=row.ids[0],
            positions=row.positions[0],
            tapped=tapped,
            answers=row.targets,
            left=torch.tensor(list(islice(left, len(row.targets)))),
            places=row.predicting,
            final=final[row.predicting],
            visible=in_line if row.visible is None else row.visible[0, 0, row.predicting],
        )
        save_file(vars(cached), folder / f"{number:06}.safetensors")


def state_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.safetensors"))


def shuffled(folder: Path, device: torch.device) -> Iterator[CachedRow]:
    """Epoch after epoch, without end."""
    files = state_files(folder)
    while files:
        yield from (CachedRow.load(files[number], device) for number in torch.randperm(len(files)).tolist())


def commonest_tokens(folder: Path, count: int) -> torch.Tensor:
    """Of the answers."""
    answers = []
    for file in state_files(folder):
        with safe_open(file, "pt") as tensors:
            answers.append(tensors.get_tensor("answers"))
    tokens, uses = torch.cat(answers).unique(return_counts=True)
    return torch.as_tensor(tokens[uses.argsort(descending=True, stable=True)[:count]])
