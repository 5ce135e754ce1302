"""What each stage trains, and on which text."""

from collections.abc import Sequence

import torch
from torch.nn.functional import cross_entropy
from transformers import PreTrainedModel

from vocabx.bytelevel.adapter import Adapter
from vocabx.bytelevel.alignment import alignment_loss, imitation_loss
from vocabx.bytelevel.model import ByteModel
from vocabx.bytelevel.old_tokens import OldTokens
from vocabx.bytelevel.patcher import Patcher
from vocabx.bytelevel.plan import Group, fit, plan
from vocabx.bytelevel.symbols import Batch, Text
from vocabx.common.errors import VocabxError
from vocabx.config.params import Bytes
from vocabx.training.checkpoint import Checkpoint

PATCHER_SHARE = 0.9  # of its steps, on the new language; it has to cut the known one too
Texts = Sequence[Text]


def train_patcher(
    new: Texts, known: Texts, options: Bytes, device: torch.device, checkpoint: Checkpoint | None = None
) -> Patcher:
    torch.manual_seed(options.seed)
    patcher = Patcher(options.width, options.layers).to(device)
    steps = plan(new, known, PATCHER_SHARE, options.patcher_steps, options, "patcher")
    groups = [Group(list(patcher.parameters()), options.patcher_rate)]
    fit("the patcher", groups, steps, lambda batch, _: _loss(patcher.logits(batch), batch), checkpoint)
    return patcher.eval()


def new_model(patcher: Patcher, base: PreTrainedModel, old_tokens: OldTokens, options: Bytes) -> ByteModel:
    torch.manual_seed(options.seed)
    rows = base.get_input_embeddings()(torch.tensor(list(old_tokens.ids.values())[:4096], device=base.device))
    scale = rows.float().square().mean().sqrt().item()
    adapter = Adapter(options.width, options.layers, rows.shape[1], options.token_rows, scale).to(base.device)
    if options.warm_start:
        adapter.start_from(patcher)
    return ByteModel(patcher, adapter.requires_grad_(False).eval(), base, old_tokens)


def stage_a(model: ByteModel, new: Texts, known: Texts, options: Bytes, checkpoint: Checkpoint | None = None) -> None:
    """The adapter learns, and the body is frozen."""
    imitating = plan(new, known, 0, options.imitation_steps, options, "imitation")
    steps = imitating + plan(new, known, options.new_share, options.a_steps, options, "a")

    def loss_of(batch: Batch, step: int) -> torch.Tensor:
        if step < len(imitating):
            return imitation_loss(model, batch)
        loss = _loss(model.decode(patches := model.patches(batch)), batch)
        aligned = options.alignment and steps[step].known
        return loss + options.alignment * alignment_loss(model, batch, patches) if aligned else loss

    _set_to_train(model, options, encoder=True)
    fit("stage A", [Group(list(model.adapter.parameters()), options.learning_rate)], steps, loss_of, checkpoint)


def stage_b(model: ByteModel, new: Texts, options: Bytes, checkpoint: Checkpoint | None = None) -> None:
    """The body's attention learns the new language, and the adapter is frozen."""
    _set_to_train(model, options, encoder=False)
    steps = plan(new, (), 1, options.b_steps, options, "b")
    fit("stage B", [_attention(model, options)], steps, lambda batch, _: _loss(model.logits(batch), batch), checkpoint)


def stage_c(model: ByteModel, task: Texts, options: Bytes, checkpoint: Checkpoint | None = None) -> None:
    """Both learn a task's answers."""
    _set_to_train(model, options, encoder=True)
    groups = [Group(list(model.adapter.parameters()), options.learning_rate), _attention(model, options)]
    steps = plan(task, (), 1, options.c_steps, options, "c")
    fit("stage C", groups, steps, lambda batch, _: _loss(model.logits(batch), batch), checkpoint)


def _attention(model: ByteModel, options: Bytes) -> Group:
    if not model.attention:
        raise VocabxError("the model has no q_proj, k_proj, v_proj or o_proj to train; choose another model.name")
    return Group(list(model.attention.values()), options.body_rate)


def _set_to_train(model: ByteModel, options: Bytes, *, encoder: bool) -> None:
    # Even a frozen decoder: cuDNN passes gradients only through an LSTM that is set to train.
    model.adapter.train().encoder.train(encoder)
    if options.checkpointing:
        model.base.train().activation_checkpointing_enable({"use_reentrant": False})


def _loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    return cross_entropy(logits.flatten(0, 1).float(), batch.labels.flatten())
