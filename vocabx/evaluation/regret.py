"""Have the baseline read answers: how probable is each, and how far does it stray from the baseline's own choices?"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from transformers import PreTrainedModel

from vocabx.common.progress import tracked
from vocabx.corpus.encoding import encode_answers
from vocabx.evaluation.departures import NEAR_TIE, Reading, Written
from vocabx.evaluation.likelihood import row_tokens_for
from vocabx.model.load import load_model
from vocabx.serving.exchange import requests_for
from vocabx.tokenizer.codec import Codec
from vocabx.training.loss import answer_logits, cross_entropy
from vocabx.training.packing import Example, microbatches, pack_one

MAX_RESPLITS = 3  # of one answer; each takes another pass over it


class _Split(NamedTuple):
    """An answer as tokens, and what the baseline makes of each."""

    example: Example
    log_prob: float
    regrets: list[float]  # the log probability of the baseline's first choice, less that of the token
    first_choices: list[int]


def read_answers(baseline: Path, answers: Sequence[Written]) -> list[Reading | None]:
    """None for an answer that does not fit the baseline's context."""
    if not answers:
        return []
    model, codec = load_model(baseline), Codec(baseline)
    positions = model.config.get_text_config().max_position_embeddings
    requests = requests_for(codec, [answer.conversation for answer in answers], max_tokens=1)
    texts = encode_answers(codec.tokenizer, codec.chat, [answer.text for answer in answers])
    examples = {}
    for number, (answer, request, ids) in enumerate(zip(answers, requests, texts, strict=True)):
        ending = [codec.eos_token_id] if answer.ended or not ids else []
        if len(request.ids) + len(ids) + len(ending) <= positions:
            examples[number] = Example(request.ids, [*ids, *ending])
    splits = _likeliest_splits(model, codec, examples)
    return [
        Reading(log_prob=splits[number].log_prob, regret=max(splits[number].regrets)) if number in splits else None
        for number in range(len(answers))
    ]


def _likeliest_splits(model: PreTrainedModel, codec: Codec, examples: dict[int, Example]) -> dict[int, _Split]:
    """A model does not always write a text in its tokenizer's split, as when it copies a name from the request.

    To write the same text in other tokens is no departure. So where the baseline would rather spell what follows with
    another token, that split is scored too, and the likelier one is kept.
    """
    splits = _scored(model, examples)
    tried_up_to = dict.fromkeys(splits, 0)
    for _ in range(MAX_RESPLITS):
        proposals = {}
        for number, split in splits.items():
            for position in range(tried_up_to[number], len(split.regrets)):
                tried_up_to[number] = position + 1
                respelled = _respelled(codec, split, position)
                if respelled:
                    proposals[number] = Example(split.example.prompt, respelled)
                    break
        for number, split in _scored(model, proposals).items():
            if split.log_prob > splits[number].log_prob:
                splits[number] = split
    return splits


def _respelled(codec: Codec, split: _Split, position: int) -> list[int] | None:
    """The same text with the baseline's first choice at `position`, if that spells what comes next."""
    if split.regrets[position] <= NEAR_TIE:
        return None
    ids = list(split.example.answer)
    ending = [ids.pop()] if ids[-1] == codec.eos_token_id else []
    start = [*ids[:position], split.first_choices[position]]
    text, start_text = codec.text(ids), codec.text(start)
    if not text.startswith(start_text) or start_text == codec.text(ids[:position]):
        return None
    [rest] = encode_answers(codec.tokenizer, codec.chat, [text.removeprefix(start_text)])
    return [*start, *rest, *ending] if codec.text([*start, *rest]) == text else None


@torch.no_grad()
def _scored(model: PreTrainedModel, examples: dict[int, Example]) -> dict[int, _Split]:
    if not examples:
        return {}
    numbers = sorted(examples, key=lambda number: list(examples[number].prompt))  # like prompts share tokens
    ordered = [examples[number] for number in numbers]
    splits = _read_rows(model, ordered)
    return dict(zip(numbers, tracked(splits, "reading answers", len(ordered)), strict=True))


def _read_rows(model: PreTrainedModel, examples: Sequence[Example]) -> Iterator[_Split]:
    for indices in microbatches(examples, row_tokens_for(model, examples)):
        packed = [examples[index] for index in indices]
        batch = pack_one(packed)
        logits = answer_logits(model.eval(), batch)
        targets = batch.labels.to(logits.device)
        best_logits, first_choices = logits.max(-1)
        regrets = best_logits.float() - logits.gather(1, targets[:, None])[:, 0].float()
        losses = cross_entropy(logits, targets)
        start = 0
        for example in packed:
            span = slice(start, start + len(example.answer))
            log_prob = -losses[span].sum().item()
            yield _Split(example, log_prob, regrets[span].tolist(), first_choices[span].tolist())
            start = span.stop
