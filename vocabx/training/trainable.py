"""Which weights train under each `finetune.mode`. They are held in 32 bits; the others stay as they were loaded."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import torch
from transformers import PreTrainedModel

from vocabx.config.params import Finetune
from vocabx.model.load import is_tied


class Trainable(NamedTuple):
    body: list[torch.nn.Parameter]
    tables: list[torch.nn.Parameter]  # of token rows
    new_rows: torch.Tensor  # where the new tokens stand in each table

    @property
    def weights(self) -> list[torch.nn.Parameter]:
        return self.body + self.tables


@contextmanager
def trainable(model: PreTrainedModel, new_ids: Sequence[int], recipe: Finetune) -> Iterator[Trainable]:
    """Afterwards `model` is an ordinary one again, with any adapter merged into it."""
    layers = model.get_decoder().layers
    frozen = layers[: int(recipe.frozen_share * len(layers))]
    with ExitStack() as undo:
        if recipe.checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})
            undo.callback(model.activation_checkpointing_disable)
        chosen = undo.enter_context((_whole if recipe.mode == "full" else _adapted)(model, new_ids, frozen, recipe))
        for weight in chosen.weights:
            weight.data = weight.data.float()
        embedding = model.get_input_embeddings()
        if len(frozen) or recipe.mode == "rows":
            hook = embedding.register_forward_hook(lambda _, ids, output: _only_new_learn(ids[0], output, new_ids))
            undo.callback(hook.remove)
        if recipe.mode == "full" and is_tied(model):
            # The few rows that were read are added to the head's gradient, with no second table of zeros.
            embedding.sparse = True
            undo.callback(setattr, embedding, "sparse", False)
        yield chosen


@contextmanager
def _whole(
    model: PreTrainedModel, new_ids: Sequence[int], frozen: torch.nn.Module, _recipe: Finetune
) -> Iterator[Trainable]:
    model.requires_grad_(True)
    frozen.requires_grad_(False)
    tables = list(dict.fromkeys((model.get_input_embeddings().weight, model.get_output_embeddings().weight)))
    body = [p for p in model.parameters() if p.requires_grad and all(p is not table for table in tables)]
    yield Trainable(body, tables, torch.tensor(new_ids, dtype=torch.long, device=model.device))


@contextmanager
def _adapted(
    model: PreTrainedModel, new_ids: Sequence[int], frozen: torch.nn.Module, recipe: Finetune
) -> Iterator[Trainable]:
    """The new rows train apart from their tables, which therefore stay tied."""
    import peft  # slow to import

    model.requires_grad_(False)
    names = {module: name for name, module in model.named_modules()}
    tables = [names[model.get_input_embeddings()], *([] if is_tied(model) else [names[model.get_output_embeddings()]])]
    if recipe.mode == "lora":
        targets = {*model.get_decoder().layers.modules()} - {*frozen.modules()}
        config: peft.PeftConfig = peft.LoraConfig(
            r=recipe.lora_rank,
            lora_alpha=2 * recipe.lora_rank,
            target_modules=[names[module] for module in targets if isinstance(module, torch.nn.Linear)],
            trainable_token_indices={name: list(new_ids) for name in tables} if new_ids else None,
        )
    elif new_ids:
        config = peft.TrainableTokensConfig(token_indices=list(new_ids), target_modules=tables)
    else:
        yield Trainable([], [], torch.arange(0))
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*no implementation exists to tie")  # for token rows, peft does tie them
        wrapped = peft.get_peft_model(model, config)
    own = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    rows = [own.pop(name) for name in list(own) if "trainable_tokens" in name]
    yield Trainable(list(own.values()), rows, torch.arange(len(new_ids), device=model.device))
    wrapped.merge_and_unload()


def _only_new_learn(ids: torch.Tensor, embedded: torch.Tensor, new_ids: Sequence[int]) -> torch.Tensor:
    """Below frozen layers only new rows learn, so text without them needs no gradient through those layers."""
    new = torch.isin(ids, ids.new_tensor(new_ids))
    return torch.where(new[..., None], embedded, embedded.detach()) if new.any() else embedded.detach()
