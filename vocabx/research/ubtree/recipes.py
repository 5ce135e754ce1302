"""Train the proposer, and then the selector on top of it. The target stays frozen."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy, kl_div

from vocabx.config.sections.research import Draft
from vocabx.model.decoder import Decoder
from vocabx.model.load import mixed_precision
from vocabx.research.ubtree.proposer import Proposer, config_for
from vocabx.research.ubtree.selector import Selector
from vocabx.research.ubtree.states import NO_LABEL, Blocks, CachedRow, shuffled
from vocabx.training.loop import Group, fit, ramp

DECAY = 4  # a block's token k counts exp(-(k - 1) / DECAY)
STRANGERS = 256  # random tokens in each softmax, for engines that score the whole vocabulary


def train_proposer(target: Decoder, cached: Path, shortlist: torch.Tensor, options: Draft) -> Proposer:
    torch.manual_seed(options.seed)
    proposer = Proposer(config_for(target, options.layers, options.block)).to(target.device)
    # Late layers' states, and a few columns of each, are far larger than the rest, and would drown them.
    scale = 1 / next(shuffled(cached, target.device)).tapped.float().abs().mean(0).clamp(min=1e-4)

    def loss_of(row: CachedRow, blocks: Blocks) -> torch.Tensor:
        states = _states(proposer, target, row.tapped * scale, row, blocks)
        known, strangers = blocks.labels != NO_LABEL, torch.randint(len(target.rows), (STRANGERS,)).to(shortlist)
        ids = torch.cat((shortlist, row.ids, row.answers, strangers)).unique()
        logits = states[known] @ target.rows[ids].float().T
        return cross_entropy(logits.float(), torch.searchsorted(ids, blocks.labels[known]), reduction="none")

    _fit(proposer, loss_of, cached, options.proposer_steps, options)
    proposer.fc.weight.mul_(scale)
    return proposer


def train_selector(
    target: Decoder, proposer: Proposer, cached: Path, shortlist: torch.Tensor, options: Draft
) -> Selector:
    """By KL to the target, with both sides renormalised over the proposer's candidates."""
    torch.manual_seed(options.seed)
    selector = Selector(target.config.hidden_size, options.block - 1).to(target.device)

    def loss_of(row: CachedRow, blocks: Blocks) -> torch.Tensor:
        states, known = _states(proposer, target, row.tapped, row, blocks), blocks.labels != NO_LABEL
        ids = torch.cat((shortlist, row.ids[_in_prompts(row)])).unique()
        logits, slots = (states @ target.rows[ids].float().T).topk(min(options.candidates, len(ids)))
        wanted = target.logits(blocks.final[known].to(target.rows), ids).gather(1, slots[known])
        before = torch.cat((blocks.newest[:, None], blocks.labels[:, :-1].clamp(min=0)), dim=1)
        after = torch.nn.functional.embedding(slots, selector.psi(target.embed(ids).float()))
        scores = selector(states, logits, selector.phi(target.embed(before[..., None]).float()), after)[known][:, 0]
        return kl_div(scores.float().log_softmax(-1), wanted.softmax(-1), reduction="none").sum(1)

    _fit(selector, loss_of, cached, options.selector_steps, options)
    return selector


def _in_prompts(row: CachedRow) -> torch.Tensor:
    """A rare token must not be a candidate just because the answer holds it: in use, the answer is not known."""
    answer_places = row.places[row.left > 0] + 1
    return torch.ones_like(row.ids, dtype=torch.bool).index_fill(0, answer_places, value=False)


def _states(proposer: Proposer, target: Decoder, tapped: torch.Tensor, row: CachedRow, blocks: Blocks) -> torch.Tensor:
    context = proposer.context(tapped, row.positions)
    return torch.as_tensor(proposer(target, blocks.newest, blocks.positions, context, blocks.visible))


def _fit(
    module: torch.nn.Module,
    loss_of: Callable[[CachedRow, Blocks], torch.Tensor],
    cached: Path,
    steps: int,
    options: Draft,
) -> None:
    """`loss_of` gives one loss for each label of the blocks."""
    name, device = f"training the {type(module).__name__.lower()}", next(module.parameters()).device
    rows, by_depth = shuffled(cached, device), torch.exp(-torch.arange(options.block - 1, device=device) / DECAY)

    def next_loss() -> torch.Tensor:
        blocks = (row := next(rows)).blocks(options.anchors, options.block - 1)
        weights = by_depth.expand_as(blocks.labels)[blocks.labels != NO_LABEL]
        with mixed_precision(device):
            return (loss_of(row, blocks) * weights).sum() / weights.sum()

    groups, advice = [Group(list(module.parameters()), ramp(options.learning_rate, steps))], "lower draft.learning_rate"
    list(fit(name, [module], groups, lambda _: [next_loss], advice, options.seed, betas=(0.9, 0.95), decay=0.01))
