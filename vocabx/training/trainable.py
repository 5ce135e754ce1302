"""Make parts of a model trainable for the length of a `with` block. Afterwards it is an ordinary model again."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn
from transformers import Conv1D, PreTrainedModel

from vocabx.common.hub import INDEXED_BY_TOKEN
from vocabx.model.load import is_tied, layers_of
from vocabx.training.body import BodyConfig
from vocabx.training.sharding import sharded

FUSED_LAYERS = ("mamba.out_proj", "mixer.out_proj")  # Mamba's kernel reads their weights, and would pass an adapter by


@contextmanager
def trainable_body(model: PreTrainedModel, config: BodyConfig, *, alone: bool) -> Iterator[list[nn.Parameter]]:
    """The weights that `config.mode` trains, but for the token tables. `alone`: no other process trains the model."""
    layers = layers_of(model)
    frozen_layers = layers[: int(config.frozen_share * len(layers))]
    model.requires_grad_(False)
    model.get_decoder().requires_grad_(config.mode == "full")
    frozen_layers.requires_grad_(False)
    for name, weight in model.named_parameters():
        if INDEXED_BY_TOKEN.search(name):  # such as Gemma 4's embedding for each layer
            weight.requires_grad_(False)
    model.get_input_embeddings().requires_grad_(False)
    torch.manual_seed(config.seed)
    with ExitStack() as undo:
        if config.checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})
            undo.callback(model.activation_checkpointing_disable)
        if config.mode == "full" and config.sharded is True and not alone:
            undo.enter_context(sharded(layers, len(frozen_layers)))
        if config.mode == "lora":
            undo.callback(_with_lora(model, layers[len(frozen_layers) :], config.lora_rank).merge_and_unload)
        yield [weight for weight in model.parameters() if weight.requires_grad]


def _with_lora(model: PreTrainedModel, layers: nn.Module, rank: int) -> Any:
    import peft  # slow to import

    linear = {module for module in layers.modules() if isinstance(module, nn.Linear | Conv1D)}
    targets = [name for name, module in model.named_modules() if module in linear and not name.endswith(FUSED_LAYERS)]
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets))
    for module in layers.modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            module.cast_input_dtype_enabled = False  # autocast would only cast it back
    return adapted


@contextmanager
def adapters_off(model: PreTrainedModel) -> Iterator[None]:
    from peft.tuners.lora import LoraLayer  # slow to import

    layers = [module for module in model.modules() if isinstance(module, LoraLayer)]
    for layer in layers:
        layer.enable_adapters(False)
    yield
    for layer in layers:
        layer.enable_adapters(True)


@contextmanager
def trainable_embeddings(model: PreTrainedModel, token_ids: Sequence[int]) -> Iterator[nn.Parameter]:
    """The input rows of these tokens, in the order of their ids, as a weight of their own."""
    embedding = model.get_input_embeddings()
    ids = torch.tensor(sorted(token_ids), dtype=torch.long, device=model.device)
    rows = nn.Parameter(embedding.weight.detach()[ids].float())
    row_numbers = torch.full((len(embedding.weight),), -1, device=model.device)
    row_numbers[ids] = torch.arange(len(ids), device=model.device)

    def read(_module: nn.Module, inputs: tuple[torch.Tensor], embedded: torch.Tensor) -> torch.Tensor:
        numbers = row_numbers[inputs[0]]
        trained = nn.functional.embedding(numbers.clamp(min=0), rows) * getattr(embedding, "embed_scale", 1)
        return torch.where(numbers[..., None] >= 0, trained.to(embedded.dtype), embedded)

    with ExitStack() as undo:
        if token_ids:
            undo.enter_context(embedding.register_forward_hook(read))
        yield rows
    with torch.no_grad():
        embedding.weight[ids] = rows.to(embedding.weight.dtype)


@contextmanager
def trainable_rows(model: PreTrainedModel, token_ids: Sequence[int]) -> Iterator[nn.ParameterList]:
    """The input rows of these tokens and, unless the tables are tied, their output rows."""
    head = model.get_output_embeddings()
    ids = torch.tensor(sorted(token_ids), device=model.device)
    with trainable_embeddings(model, token_ids) as input_rows:
        output_rows = input_rows if is_tied(model) else nn.Parameter(head.weight.detach()[ids].float())

        def write(_module: nn.Module, inputs: tuple[torch.Tensor], logits: torch.Tensor) -> torch.Tensor:
            trained = inputs[0].float() @ output_rows.T + (0 if head.bias is None else head.bias[ids])
            return logits.index_copy(-1, ids, trained.to(logits.dtype))

        with head.register_forward_hook(write):
            yield nn.ParameterList([input_rows] if is_tied(model) else [input_rows, output_rows])
    with torch.no_grad():
        head.weight[ids] = output_rows.to(head.weight.dtype)
