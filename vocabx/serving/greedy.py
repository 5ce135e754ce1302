"""Decode a batch of prompts with a transformers model, greedily unless given a temperature.

Unlike `generate`, it drops a request from the batch when it ends, and times reading apart from writing.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from transformers import PreTrainedModel

from vocabx.model.growing_cache import growing_cache
from vocabx.model.load import attention_span
from vocabx.model.sampling import draw


@dataclass(frozen=True)
class Decoded:
    answers: list[list[int]]  # each with its end token, if it reached one
    prefill_seconds: float
    decode_seconds: float
    probs: list[list[float]]  # of each of those tokens at temperature 1, if asked for


@torch.inference_mode()
def decode_greedily(
    model: PreTrainedModel,
    prompts: Sequence[list[int]],
    eos_token_ids: Collection[int],
    max_tokens: int,
    temperature: float = 0,
    *,
    with_probs: bool = False,
    seeds: Sequence[int] = (),
) -> Decoded:
    """With `seeds`, one for each prompt, a sampled answer does not depend on the others in its batch."""
    started = time.perf_counter()
    device = model.device
    cache = growing_cache(model.config)
    longest = max(map(len, prompts))
    shared = 0
    # Padding after a shared prefix would count against a sliding window.
    if len(prompts) > 1 and longest + max_tokens <= attention_span(model):
        shared = _common_prefix_length(prompts)
    if shared:
        model(torch.tensor([prompts[0][:shared]], device=device), cache=cache, logits_to_keep=1)
        cache.batch_repeat_interleave(len(prompts))

    ids = torch.tensor([[0] * (longest - len(prompt)) + list(prompt[shared:]) for prompt in prompts], device=device)
    lengths = map(len, prompts)
    mask = torch.tensor([[1] * shared + [0] * (longest - length) + [1] * (length - shared) for length in lengths])
    mask = mask.to(device)
    answers: list[list[int]] = [[] for _ in prompts]
    probs: list[list[float]] = [[] for _ in prompts]
    running = list(range(len(prompts)))
    generators = [torch.Generator(device).manual_seed(seed) for seed in seeds] if temperature else []
    first_token_at = started
    last = torch.tensor([-1], device=device)  # given a slice, torch would copy a frozen head for each request
    for step in range(max_tokens):
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        output = model(ids, attention_mask=mask, position_ids=positions, cache=cache, logits_to_keep=last)
        if generators:
            rows_of_logits = zip(running, output.logits, strict=True)
            ids = torch.stack([draw(logits, temperature, generators[request]) for request, logits in rows_of_logits])
        else:
            ids = draw(output.logits[:, -1], temperature)[:, None]
        if with_probs:
            chosen_probs = output.logits[:, -1].softmax(-1, dtype=torch.float32).gather(1, ids)[:, 0]
            for request, prob in zip(running, chosen_probs.tolist(), strict=True):
                probs[request].append(prob)
        chosen = ids[:, 0].tolist()  # waits for the device, so the clock is right on a GPU too
        if step == 0:
            first_token_at = time.perf_counter()
        for request, token in zip(running, chosen, strict=True):
            answers[request].append(token)
        going = [row for row, token in enumerate(chosen) if token not in eos_token_ids]
        if not going:
            break
        if len(going) < len(running):
            rows = torch.tensor(going, device=device)
            cache.reorder_cache(rows)  # a hybrid's recurrent layers have no batch_select_indices
            ids = ids[rows]
            mask = mask[rows]
            running = [running[row] for row in going]
        mask = torch.nn.functional.pad(mask, (0, 1), value=1)
    return Decoded(answers, first_token_at - started, time.perf_counter() - first_token_at, probs)


def _common_prefix_length(prompts: Sequence[Sequence[int]]) -> int:
    """How many first tokens all prompts share, leaving each at least one of its own."""
    limit = min(map(len, prompts)) - 1
    for length, column in enumerate(zip(*prompts, strict=False)):
        if length == limit or len(set(column)) > 1:
            return length
    return 0
