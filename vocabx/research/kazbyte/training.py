"""What each stage trains, and on which text.

In the proposal, stage A sees only the known language. The decoder then learns that the new script never comes, and
stage B cannot reach it, so by default stage A trains mostly on the new language.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch.nn.functional import cross_entropy
from transformers import PreTrainedModel

from vocabx.common.errors import VocabxError
from vocabx.config.sections.research import Bytes
from vocabx.model.load import mixed_precision
from vocabx.research.kazbyte.adapter import Adapter
from vocabx.research.kazbyte.base_tokens import BaseTokens
from vocabx.research.kazbyte.model import ByteModel
from vocabx.research.kazbyte.patcher import Patcher
from vocabx.research.kazbyte.schedule import plan_steps
from vocabx.research.kazbyte.symbols import Batch, Text
from vocabx.training.checkpoint import Checkpoint
from vocabx.training.loop import ParameterGroup, Pass, fit, linear_schedule

PATCHER_NEW_SHARE = 0.9  # of its steps; it has to cut the known language too
SCALE_TOKENS = 4096  # on whose rows the size of a row is measured
ADAM_BETAS = (0.9, 0.99)
Texts = Sequence[Text]


class _Trainable(NamedTuple):
    weights: list[torch.nn.Parameter]
    learning_rate: float  # at its peak


class _NewTexts(NamedTuple):
    for_patcher: Texts
    for_adapter: Texts  # in stages A and B


def train_patcher(
    new: Texts, known: Texts, options: Bytes, device: torch.device, checkpoint: Checkpoint | None = None
) -> Patcher:
    torch.manual_seed(options.seed)
    patcher = Patcher(options.width, options.layers, whole_words=True).to(device)
    texts = _divide(new, options).for_patcher
    steps = plan_steps(texts, known, PATCHER_NEW_SHARE, options.patcher_steps, options, "patcher")
    _train("the patcher", patcher, [_Trainable(list(patcher.parameters()), options.patcher_rate)], steps, checkpoint)
    return patcher.eval()


def new_model(patcher: Patcher, base: PreTrainedModel, base_tokens: BaseTokens, options: Bytes) -> ByteModel:
    torch.manual_seed(options.seed)
    sample_ids = torch.tensor(list(base_tokens.ids.values())[:SCALE_TOKENS], device=base.device)
    rows = base.get_input_embeddings()(sample_ids)
    scale = rows.float().square().mean().sqrt().item()
    adapter = Adapter(options.width, options.layers, body_width=rows.shape[1], scale=scale).to(base.device)
    adapter.start_from(patcher)
    return ByteModel(patcher, adapter.requires_grad_(False).eval(), base, base_tokens)


def stage_a(model: ByteModel, new: Texts, known: Texts, options: Bytes, checkpoint: Checkpoint | None = None) -> None:
    """The adapter learns, and the body is frozen."""
    steps = plan_steps(_divide(new, options).for_adapter, known, options.new_share, options.a_steps, options, "a")
    _set_train_mode(model, options, encoder=True)
    _train("stage A", model, [_adapter_weights(model, options)], steps, checkpoint)


def stage_b(model: ByteModel, new: Texts, options: Bytes, checkpoint: Checkpoint | None = None) -> None:
    """The body's attention learns the new language, and the adapter is frozen."""
    steps = plan_steps(_divide(new, options).for_adapter, (), 1, options.b_steps, options, "b")
    _set_train_mode(model, options, encoder=False)
    _train("stage B", model, [_attention_weights(model, options)], steps, checkpoint)


def stage_c(model: ByteModel, task: Texts, options: Bytes, checkpoint: Checkpoint | None = None) -> None:
    """Both learn a task's answers."""
    steps = plan_steps(task, (), 1, options.c_steps, options, "c")
    _set_train_mode(model, options, encoder=True)
    _train("stage C", model, [_adapter_weights(model, options), _attention_weights(model, options)], steps, checkpoint)


def _divide(new: Texts, options: Bytes) -> _NewTexts:
    """The adapter starts as the patcher. On text that it knows by heart, the body would seem of no use."""
    num_fresh = int(options.fresh_share * len(new))
    if not num_fresh:
        return _NewTexts(for_patcher=new, for_adapter=new)
    return _NewTexts(for_patcher=new[:-num_fresh], for_adapter=new[-num_fresh:])


def _train(
    name: str,
    model: ByteModel | Patcher,
    trainables: Sequence[_Trainable],
    steps: Sequence[Texts],
    checkpoint: Checkpoint | None,
) -> None:
    def loss_at(step: int) -> torch.Tensor:
        batch = Batch.of(steps[step], model.device)
        with mixed_precision(model.device):
            return cross_entropy(model.logits(batch).flatten(0, 1).float(), batch.labels.flatten())

    def passes_of(step: int) -> list[Pass]:
        return [partial(loss_at, step)]

    modules = [model] if isinstance(model, Patcher) else [model.adapter, model.base]
    groups = [
        ParameterGroup(weights, linear_schedule(learning_rate, len(steps))) for weights, learning_rate in trainables
    ]
    advice = "lower bytes.learning_rate and bytes.body_rate"
    list(fit(f"training {name}", modules, groups, passes_of, advice, checkpoint=checkpoint, betas=ADAM_BETAS))


def _adapter_weights(model: ByteModel, options: Bytes) -> _Trainable:
    return _Trainable(list(model.adapter.parameters()), options.learning_rate)


def _attention_weights(model: ByteModel, options: Bytes) -> _Trainable:
    if not model.attention_weights:
        raise VocabxError("the model has no q_proj, k_proj, v_proj or o_proj to train; choose another model.name")
    return _Trainable(list(model.attention_weights.values()), options.body_rate)


def _set_train_mode(model: ByteModel, options: Bytes, *, encoder: bool) -> None:
    model.adapter.train()  # even a frozen decoder: cuDNN passes gradients only through an LSTM in training mode
    model.adapter.encoder.train(encoder)
    if options.checkpointing:
        model.base.train().activation_checkpointing_enable({"use_reentrant": False})
