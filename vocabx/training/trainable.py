"""Which weights train under each `finetune.mode`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import nn
from transformers import Conv1D, PreTrainedModel

from vocabx.config.sections.training import Finetune
from vocabx.model.load import is_tied, layers_of, token_tables
from vocabx.training.sharding import sharded


class Trainable(NamedTuple):
    body: list[nn.Parameter]
    tables: list[nn.Parameter]  # of token rows
    new_rows: nn.ParameterList  # for each table


@contextmanager
def trainable(model: PreTrainedModel, new_ids: Sequence[int], recipe: Finetune, *, alone: bool) -> Iterator[Trainable]:
    """Afterwards `model` is an ordinary one again, with any adapter merged. `alone`: no other process trains it."""
    layers, embedding = layers_of(model), model.get_input_embeddings()
    frozen, tables = layers[: int(recipe.frozen_share * len(layers))], token_tables(model)
    model.requires_grad_(recipe.mode == "full")
    frozen.requires_grad_(False)
    torch.manual_seed(recipe.seed)
    with ExitStack() as undo:
        if recipe.checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})
            undo.callback(model.activation_checkpointing_disable)
        if recipe.mode == "full" and recipe.sharded is True and not alone:
            undo.enter_context(sharded(layers, len(frozen)))
        if recipe.mode == "lora":
            undo.callback(_with_lora(model, layers[len(frozen) :], recipe.lora_rank).merge_and_unload)
        if len(frozen):  # below them only new rows learn, so text without those needs no gradient through them
            undo.enter_context(embedding.register_forward_hook(lambda _module, _ids, embedded: embedded.detach()))
        elif is_tied(model) and alone:  # the rows that were read join the head's gradient, with no table of zeros
            embedding.sparse = True
            undo.callback(setattr, embedding, "sparse", False)
        new_rows = (
            undo.enter_context(_apart(model, new_ids, always=recipe.sharded is True)) if new_ids else nn.ParameterList()
        )
        body = [own for own in model.parameters() if own.requires_grad and all(own is not table for table in tables)]
        yield Trainable(body, tables if recipe.mode == "full" else [], new_rows)


def _with_lora(model: PreTrainedModel, layers: nn.Module, rank: int) -> Any:
    import peft  # slow to import

    linear = {module for module in layers.modules() if isinstance(module, nn.Linear | Conv1D)}
    targets = [name for name, module in model.named_modules() if module in linear]
    return peft.get_peft_model(model, peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets))


@contextmanager
def _apart(model: PreTrainedModel, new_ids: Sequence[int], *, always: bool) -> Iterator[nn.ParameterList]:
    """Meanwhile the new rows are weights of their own, and so can have their own rate. Tied tables stay tied.

    With `always`, gradients pass through the layers even if no new row is read, as sharded ones need in every process.
    """
    embedding, head, tables = model.get_input_embeddings(), model.get_output_embeddings(), token_tables(model)
    ids = torch.tensor(sorted(new_ids), device=model.device)
    rows = nn.ParameterList(table.detach()[ids].float() for table in tables)

    def read(_module: nn.Module, inputs: tuple[torch.Tensor], embedded: torch.Tensor) -> torch.Tensor:
        new = torch.isin(inputs[0], ids)
        own = nn.functional.embedding(torch.searchsorted(ids, inputs[0][new]), rows[0])
        scaled = (own * getattr(embedding, "embed_scale", 1)).to(embedded.dtype)
        return embedded.index_put((new,), scaled) if len(own) or always else embedded

    def write(_module: nn.Module, inputs: tuple[torch.Tensor], logits: torch.Tensor) -> torch.Tensor:
        own = inputs[0].float() @ rows[-1].T + (0 if head.bias is None else head.bias[ids])
        return logits.index_copy(-1, ids, own.to(logits.dtype))

    with embedding.register_forward_hook(read), head.register_forward_hook(write):
        yield rows
    with torch.no_grad():
        for table, own in zip(tables, rows, strict=True):
            table[ids] = own.to(table.dtype)
