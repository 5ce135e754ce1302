"""Teach a model with new tokens to write what its baseline writes."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import cast

import torch
from transformers import PreTrainedModel

from vocabx.config.params import Distill, Finetune
from vocabx.corpus.taught import Answer
from vocabx.training.checkpoint import Checkpoint
from vocabx.training.finetune import train
from vocabx.training.loss import answer_logits
from vocabx.training.packing import Example, Row
from vocabx.training.targets import TaughtExample, Translator, taught_examples, with_labels

ROW_RATE = 0.08  # as a share of the rows' spread, which differs several times over between models
MIN_REST = 1e-6  # in 32 bits, less than this cannot be told from what the baseline's listed chances leave


def divergences(
    model: PreTrainedModel, row: Row, temperature: float = 1.0, first_pieces: Mapping[int, int] | None = None
) -> torch.Tensor:
    """At each place: the divergence from the baseline, in nats, and a label's weighted loss.

    Each set of tokens is one outcome, and all that is not listed is one more. A `temperature` above 1 lets the
    baseline's unlikely choices teach too. With `first_pieces`, see `_intrusions`.
    """
    examples, device = cast(Sequence[TaughtExample], row.examples), model.device
    targets = [target for example in examples for target in example.targets]
    sets = [(place, tokens, chance) for place, target in enumerate(targets) for tokens, chance in target.items()]
    members = [(number, place, token) for number, (place, tokens, _) in enumerate(sets) for token in tokens]
    numbers, places, tokens = torch.tensor(members, dtype=torch.long, device=device).view(-1, 3).T
    owners = torch.tensor([place for place, _, _ in sets] + [*range(len(targets))], device=device)

    def summed(values: torch.Tensor) -> torch.Tensor:
        return values.new_zeros(len(targets)).index_add(0, owners, values)

    def tempered(of_sets: torch.Tensor, rest: torch.Tensor) -> torch.Tensor:
        weights = torch.cat((of_sets.clamp(min=1e-300), rest.clamp(min=0) + MIN_REST)) ** (1 / temperature)
        return weights / summed(weights)[owners]

    logs = (logits := answer_logits(model, row)).log_softmax(-1, dtype=torch.float32)
    listed = logs[places, tokens].double().exp()
    unlisted = logs.index_put((places, tokens), logs.new_tensor(torch.finfo(logs.dtype).min)).logsumexp(-1)
    given = tempered(listed.new_zeros(len(sets)).index_add(0, numbers, listed), unlisted.double().exp())
    wanted = tempered(*map(listed.new_tensor, ([own for *_, own in sets], [1 - sum(t.values()) for t in targets])))
    weights = logs.new_tensor([example.label_weight for example in examples for _ in example.answer])
    labels = weights * logs.gather(1, row.targets.to(device)[:, None])[:, 0]
    losses = temperature * summed(wanted * (wanted / given).log()).float() - labels
    if not first_pieces:
        return losses
    taught = logs.new_tensor([bool(target) for target in targets])
    return losses + taught * _intrusions(logits, places, tokens, first_pieces)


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
    losses = partial(divergences, temperature=options.temperature, first_pieces=translator.first_pieces)
    return train(model, examples, translator.contested, recipe, checkpoint, "distilling", losses, options.head_rate)
