"""Teach a model with new tokens to write what its baseline writes."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Self, cast

import torch
from transformers import PreTrainedModel

from vocabx.config.sections.training import Distill, Finetune
from vocabx.corpus.taught import Answer
from vocabx.training.checkpoint import Checkpoint
from vocabx.training.finetune import DISTILLING, train
from vocabx.training.loss import answer_logits, cross_entropy
from vocabx.training.packing import Example, Row
from vocabx.training.targets import Target, TaughtExample, Translator, taught_examples, with_labels

ROW_RATE = 0.08  # as a share of the rows' spread, which differs several times over between models
MIN_REST = 1e-6  # in 32 bits, less than this cannot be told from what the baseline's listed chances leave


def divergences(
    model: PreTrainedModel,
    row: Row,
    temperature: float = 1.0,
    first_pieces: Mapping[int, int] | None = None,
    greedy: bool = False,
) -> torch.Tensor:
    """At each place: the divergence from the baseline, in nats, and a label's weighted loss.

    Each set of tokens is one outcome, with the sum of their chances or, if `greedy`, the greatest. A `temperature`
    above 1 lets the baseline's unlikely choices teach too. With `first_pieces`, see `_intrusions`.
    """
    examples = cast(Sequence[TaughtExample], row.examples)
    logits, at_places = answer_logits(model, row), [own for example in examples for own in example.targets]
    losses = torch.tensor([own.label_weight for own in examples for _ in own.answer], device=model.device)
    if losses.any():
        losses = losses * cross_entropy(logits, row.targets.to(model.device))
    if not any(at_places):
        return losses
    taught = torch.tensor([place for place, own in enumerate(at_places) if own], device=model.device)
    logits = logits if all(at_places) else logits[taught]
    logs, table = logits.log_softmax(-1, dtype=torch.float32), _Outcomes.of([*filter(None, at_places)], model.device)
    listed, opening = logs[table.places, table.tokens], table.opening
    given = logs.new_zeros(len(table.wanted), dtype=torch.double)
    given = given.scatter_reduce(0, table.outcomes, listed.double().exp(), "amax" if greedy else "sum")
    # Beside a place's first target, all that it does not list is one more outcome.
    unlisted = logs.index_put(opening, logs.new_tensor(torch.finfo(logs.dtype).min)).logsumexp(-1)
    given = given.index_add(0, table.rests, unlisted.double().exp() + MIN_REST)

    def tempered(chances: torch.Tensor) -> torch.Tensor:
        own = chances.clamp(min=1e-300) ** (1 / temperature)
        return own / torch.zeros_like(own).index_add(0, table.targets, own)[table.targets]

    wanted = tempered(table.wanted)
    parts = temperature * wanted * (wanted / tempered(given)).log()
    losses = losses.index_add(0, taught[table.owners], parts.float())
    return losses.index_add(0, taught, _intrusions(logits, *opening, first_pieces)) if first_pieces else losses


class _Outcomes(NamedTuple):
    """A row's targets as flat tables."""

    wanted: torch.Tensor  # each outcome's chance,
    targets: torch.Tensor  # its target,
    owners: torch.Tensor  # and its place
    outcomes: torch.Tensor  # each listed token's outcome,
    places: torch.Tensor
    tokens: torch.Tensor
    opening: tuple[torch.Tensor, torch.Tensor]  # the places and tokens that first targets list
    rests: torch.Tensor  # each place's outcome for all that is not listed

    @classmethod
    def of(cls, at_places: Sequence[Sequence[Target]], device: torch.device) -> Self:
        chances, outcomes, members, rests = list[float](), list[tuple[int, int]](), [], []
        for place, own in enumerate(at_places):
            for depth, target in enumerate(own):
                number = len(chances)
                for tokens, chance in target.items():
                    members += [(len(chances), place, token, depth) for token in tokens]
                    chances.append(chance)
                if not depth:
                    rests.append(len(chances))
                    chances.append(max(1 - sum(target.values()), 0) + MIN_REST)
                outcomes += [(number, place)] * (len(chances) - number)
        (targets, owners), (numbers, places, tokens, depths) = (
            torch.tensor(rows, device=device).T for rows in (outcomes, members)
        )
        wanted, first = torch.tensor(chances, dtype=torch.double, device=device), depths == 0
        opening = places[first], tokens[first]
        return cls(wanted, targets, owners, numbers, places, tokens, opening, torch.tensor(rests, device=device))


def _intrusions(
    logits: torch.Tensor, places: torch.Tensor, tokens: torch.Tensor, first_pieces: Mapping[int, int]
) -> torch.Tensor:
    """Wherever the baseline gives a new token no chance, it should stand below its own first piece.

    The divergence alone teaches that only where the piece is likely. A name that the logs lack may need the piece
    elsewhere, and would get the whole token, with the quotes and braces in it.
    """
    new, firsts = torch.tensor([*first_pieces.items()], device=logits.device).T
    listed = torch.zeros_like(logits, dtype=torch.bool).index_put(
        (places, tokens), places.new_ones((), dtype=torch.bool)
    )
    leads = (logits[:, new] - logits[:, firsts].detach()).float()
    return torch.nn.functional.softplus(leads).masked_fill(listed[:, new], 0).mean(1)


def distill(
    model: PreTrainedModel,
    translator: Translator,
    answers: Sequence[Answer],
    labelled: Sequence[Example],
    shared: Finetune,
    options: Distill,
    checkpoint: Checkpoint | None = None,
) -> Iterator[float]:
    """The other rows stay as they are, so a word that the logs lack is read and written as before."""
    own = options.model_dump(include={"epochs", "batch_size", "learning_rate", "frozen_share"}, exclude_none=True)
    own["new_row_rate"] = options.new_row_rate or ROW_RATE * model.get_input_embeddings().weight.std().item()
    recipe = shared.model_copy(update=own | {"embedding_rate": 0.0, "row_warmup": 0})
    examples = with_labels(taught_examples(translator, answers, options.prefill_share), labelled, options.label_weight)
    firsts = translator.first_pieces
    losses = partial(divergences, temperature=options.temperature, first_pieces=firsts, greedy=translator.greedy)
    return train(model, examples, translator.contested, recipe, checkpoint, DISTILLING, losses, options.head_rate)
