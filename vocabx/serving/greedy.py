"""Decode a batch of prompts with a transformers model, greedily unless given a temperature.

Unlike `generate`, it drops a request from the batch when it ends, and times reading apart from writing.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from transformers import DynamicCache, PreTrainedModel

from vocabx.model.load import attention_span
from vocabx.model.sampling import draw
from vocabx.training.packing import common_opening


@dataclass(frozen=True)
class Decoded:
    answers: list[list[int]]  # each with its end token, if it reached one
    prefill_seconds: float
    decode_seconds: float


@torch.inference_mode()
def decode_greedily(
    model: PreTrainedModel,
    prompts: Sequence[list[int]],
    end_ids: Collection[int],
    max_tokens: int,
    temperature: float = 0,
) -> Decoded:
    started = time.perf_counter()
    device = model.device
    cache = DynamicCache(config=model.config)
    longest = max(map(len, prompts))
    shared = 0
    # Padding after a shared opening would count against a sliding window.
    if len(prompts) > 1 and longest + max_tokens <= attention_span(model):
        shared = common_opening(prompts)
    if shared:
        model(torch.tensor([prompts[0][:shared]], device=device), cache=cache, logits_to_keep=1)
        cache.batch_repeat_interleave(len(prompts))

    ids = torch.tensor([[0] * (longest - len(p)) + list(p[shared:]) for p in prompts], device=device)
    mask = torch.tensor([[1] * shared + [0] * (longest - len(p)) + [1] * (len(p) - shared) for p in prompts])
    mask = mask.to(device)
    answers: list[list[int]] = [[] for _ in prompts]
    running = list(range(len(prompts)))
    first_token_at = started
    for step in range(max_tokens):
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        output = model(ids, attention_mask=mask, position_ids=positions, cache=cache, logits_to_keep=1)
        ids = draw(output.logits[:, -1], temperature)[:, None]
        chosen = ids[:, 0].tolist()  # waits for the device, so the clock is right on a GPU too
        if step == 0:
            first_token_at = time.perf_counter()
        for request, token in zip(running, chosen, strict=True):
            answers[request].append(token)
        going = [row for row, token in enumerate(chosen) if token not in end_ids]
        if not going:
            break
        if len(going) < len(running):
            rows = torch.tensor(going, device=device)
            cache.batch_select_indices(rows)
            ids, mask, running = ids[rows], mask[rows], [running[row] for row in going]
        mask = torch.nn.functional.pad(mask, (0, 1), value=1)
    return Decoded(answers, first_token_at - started, time.perf_counter() - first_token_at)
