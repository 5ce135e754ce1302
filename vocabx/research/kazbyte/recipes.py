"""What each stage trains, and on which text."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch.nn.functional import cross_entropy
from transformers import PreTrainedModel

from vocabx.common.errors import VocabxError
from vocabx.config.sections.research import Bytes
from vocabx.model.load import mixed_precision
from vocabx.research.kazbyte.adapter import Adapter
from vocabx.research.kazbyte.alignment import alignment_loss, imitation_loss
from vocabx.research.kazbyte.model import ByteModel
from vocabx.research.kazbyte.old_tokens import OldTokens
from vocabx.research.kazbyte.patcher import Patcher
from vocabx.research.kazbyte.symbols import Batch, Step, Text, plan
from vocabx.training.checkpoint import Checkpoint
from vocabx.training.loop import Group, fit, ramp

PATCHER_SHARE = 0.9  # of its steps, on the new language; it has to cut the known one too
BETAS = 0.9, 0.99
ADVICE = "lower bytes.learning_rate and bytes.body_rate"
Texts = Sequence[Text]
Rated = tuple[list[torch.nn.Parameter], float]  # weights, and their peak rate


def train_patcher(
    new: Texts, known: Texts, options: Bytes, device: torch.device, checkpoint: Checkpoint | None = None
) -> Patcher:
    torch.manual_seed(options.seed)
    patcher = Patcher(options.width, options.layers, options.spelling).to(device)
    steps = plan(_parted(new, options)[0], known, PATCHER_SHARE, options.patcher_steps, options, "patcher")
    _fit("the patcher", patcher, [(list(patcher.parameters()), options.patcher_rate)], steps, checkpoint)
    return patcher.eval()


def new_model(patcher: Patcher, base: PreTrainedModel, old_tokens: OldTokens, options: Bytes) -> ByteModel:
    torch.manual_seed(options.seed)
    rows = base.get_input_embeddings()(torch.tensor(list(old_tokens.ids.values())[:4096], device=base.device))
    scale = rows.float().square().mean().sqrt().item()
    shape = options.width, options.layers, rows.shape[1], options.token_rows, options.spelling
    adapter = Adapter(*shape, scale).to(base.device)
    if options.warm_start:
        adapter.start_from(patcher)
    return ByteModel(patcher, adapter.requires_grad_(False).eval(), base, old_tokens)


def stage_a(model: ByteModel, new: Texts, known: Texts, options: Bytes, checkpoint: Checkpoint | None = None) -> None:
    """The adapter learns, and the body is frozen."""
    imitating = plan(new, known, 0, options.imitation_steps, options, "imitation")
    steps = imitating + plan(_parted(new, options)[1], known, options.new_share, options.a_steps, options, "a")

    def loss_of(batch: Batch, step: int) -> torch.Tensor:
        if step < len(imitating):
            return imitation_loss(model, batch)
        loss = _loss(model.decode(batch, patches := model.patches(batch)), batch)
        aligned = options.alignment and steps[step].known
        return loss + options.alignment * alignment_loss(model, batch, patches) if aligned else loss

    _set_to_train(model, options, encoder=True)
    _fit("stage A", model, [(list(model.adapter.parameters()), options.learning_rate)], steps, checkpoint, loss_of)


def stage_b(model: ByteModel, new: Texts, options: Bytes, checkpoint: Checkpoint | None = None) -> None:
    """The body's attention learns the new language, and the adapter is frozen."""
    _set_to_train(model, options, encoder=False)
    steps = plan(_parted(new, options)[1], (), 1, options.b_steps, options, "b")
    _fit("stage B", model, [_attention(model, options)], steps, checkpoint)


def stage_c(model: ByteModel, task: Texts, options: Bytes, checkpoint: Checkpoint | None = None) -> None:
    """Both learn a task's answers."""
    _set_to_train(model, options, encoder=True)
    rated = [(list(model.adapter.parameters()), options.learning_rate), _attention(model, options)]
    _fit("stage C", model, rated, plan(task, (), 1, options.c_steps, options, "c"), checkpoint)


def _parted(new: Texts, options: Bytes) -> tuple[Texts, Texts]:
    """For the patcher, and for stages A and B. On text that it knows by heart, the body would seem of no use."""
    fresh = int(options.fresh_share * len(new))
    return (new[:-fresh], new[-fresh:]) if fresh else (new, new)


def _fit(
    name: str,
    model: ByteModel | Patcher,
    rated: Sequence[Rated],
    steps: Sequence[Step],
    checkpoint: Checkpoint | None,
    loss_of: Callable[[Batch, int], torch.Tensor] | None = None,
) -> None:
    """Without `loss_of`, which takes a batch and the number of its step, the loss is that of the next byte."""

    def loss(step: int) -> torch.Tensor:
        batch = Batch.of(steps[step].texts, model.device)
        with mixed_precision(model.device):
            return loss_of(batch, step) if loss_of else _loss(model.logits(batch), batch)

    modules = [model] if isinstance(model, Patcher) else [model.adapter, model.base]
    groups = [Group(weights, ramp(peak, len(steps))) for weights, peak in rated]
    list(fit(f"training {name}", modules, groups, lambda n: [partial(loss, n)], ADVICE, 0, checkpoint, betas=BETAS))


def _attention(model: ByteModel, options: Bytes) -> Rated:
    if not model.attention:
        raise VocabxError("the model has no q_proj, k_proj, v_proj or o_proj to train; choose another model.name")
    return list(model.attention.values()), options.body_rate


def _set_to_train(model: ByteModel, options: Bytes, *, encoder: bool) -> None:
    # Even a frozen decoder: cuDNN passes gradients only through an LSTM that is set to train.
    model.adapter.train().encoder.train(encoder)
    if options.checkpointing:
        model.base.train().activation_checkpointing_enable({"use_reentrant": False})


def _loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    return cross_entropy(logits.flatten(0, 1).float(), batch.labels.flatten())
