"""What a drafter learns from: the target's own answers and its states on them, in one file for each packed row.

The features take 8 bytes a token for each unit of the target's hidden size.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from vocabx.common.progress import tracked
from vocabx.model.decoder import Decoder
from vocabx.model.load import attention_span, mask_for
from vocabx.research.ubtree.proposer import layers_to_tap
from vocabx.serving.exchange import Request, by_length
from vocabx.serving.greedy import decode_greedily
from vocabx.training.packing import Example, PackedBatch, pack

MAX_ROW_TOKENS = 640
IGNORE_INDEX = -100


class Blocks(NamedTuple):
    """A batch for the proposer. Each block starts at an anchor, which is a token of an answer."""

    anchor_ids: torch.Tensor
    anchor_positions: torch.Tensor
    context_mask: torch.Tensor  # the tokens of the row that the target has read by then
    labels: torch.Tensor  # the tokens that follow, and IGNORE_INDEX beyond the answer's end
    target_states: torch.Tensor  # the target's last hidden state where it chose each of them


@dataclass(frozen=True)
class CachedRow:
    # For each token of the row:
    ids: torch.Tensor
    positions: torch.Tensor
    features: torch.Tensor
    # For each token of its answers:
    answer_ids: torch.Tensor
    tokens_left: torch.Tensor  # after it in its answer
    predicted_at: torch.Tensor  # the index in the row at which the target chose it
    target_states: torch.Tensor  # the last hidden state there
    context_mask: torch.Tensor  # what the target saw from there

    @classmethod
    def load(cls, file: Path, device: torch.device) -> "CachedRow":
        return cls(**load_file(file, str(device)))

    def sample_blocks(self, count: int, max_depth: int) -> Blocks:
        possible_anchors = self.tokens_left.nonzero()[:, 0]
        anchors = possible_anchors[torch.randperm(len(possible_anchors))[:count]]
        offsets = torch.arange(1, max_depth + 1, device=anchors.device)
        following = (anchors[:, None] + offsets).clamp(max=len(self.answer_ids) - 1)
        beyond_end = offsets > self.tokens_left[anchors, None]
        return Blocks(
            anchor_ids=self.answer_ids[anchors],
            anchor_positions=self.positions[self.predicted_at[anchors]] + 1,
            context_mask=self.context_mask[anchors],
            labels=self.answer_ids[following].masked_fill(beyond_end, IGNORE_INDEX),
            target_states=self.target_states[following],
        )


def generate_answers(
    target: Decoder, requests: Sequence[Request], temperature: float, batch_size: int
) -> list[Example]:
    """Those of the target's answers that have anything to draft, in the order of the requests."""
    torch.manual_seed(0)
    batches = by_length(requests, batch_size)
    answers: dict[int, list[int]] = {}
    for batch in tracked(batches, f"answering at temperature {temperature:g}", len(batches)):
        prompts = [requests[index].ids for index in batch]
        decoded = decode_greedily(target.model, prompts, target.eos_token_ids, requests[0].max_tokens, temperature)
        answers.update(zip(batch, decoded.answers, strict=True))
    return [Example(request.ids, answers[index]) for index, request in enumerate(requests) if len(answers[index]) > 1]


def write_states(target: Decoder, examples: Sequence[Example], folder: Path) -> None:
    folder.mkdir()
    rows = list(pack(examples, min(MAX_ROW_TOKENS, attention_span(target.model))))
    for index, row in enumerate(tracked(rows, "caching states", len(rows))):
        save_file(vars(_cache_row(target, row)), folder / f"{index:06}.safetensors")


@torch.no_grad()
def _cache_row(target: Decoder, batch: PackedBatch) -> CachedRow:
    inputs_embeds = target.embed(batch.input_ids.to(target.device))
    output = target.run(
        inputs_embeds, batch.position_ids, mask_for(target.model, batch.attention_mask), layers_to_tap(target), None
    )
    if batch.attention_mask is None:  # one example, under a causal mask
        context_mask = batch.position_ids <= batch.position_ids[0, batch.label_positions, None]
    else:
        context_mask = batch.attention_mask[0, 0, batch.label_positions]
    tokens_left = [count for length in batch.answer_lengths for count in reversed(range(length))]
    return CachedRow(
        ids=batch.input_ids[0],
        positions=batch.position_ids[0],
        features=output.tapped.bfloat16(),
        answer_ids=batch.labels,
        tokens_left=torch.tensor(tokens_left),
        predicted_at=batch.label_positions,
        target_states=output.final.bfloat16()[batch.label_positions],
        context_mask=context_mask,
    )


def state_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.safetensors"))


def shuffled_rows(folder: Path, device: torch.device) -> Iterator[CachedRow]:
    """Epoch after epoch, without end."""
    files = state_files(folder)
    while files:
        for index in torch.randperm(len(files)).tolist():
            yield CachedRow.load(files[index], device)


def commonest_answer_tokens(folder: Path, count: int) -> torch.Tensor:
    answer_ids = []
    for file in state_files(folder):
        with safe_open(file, "pt") as tensors:
            answer_ids.append(tensors.get_tensor("answer_ids"))
    tokens, uses = torch.cat(answer_ids).unique(return_counts=True)
    return torch.as_tensor(tokens[uses.argsort(descending=True, stable=True)[:count]])
