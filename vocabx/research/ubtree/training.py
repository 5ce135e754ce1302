"""Train the proposer, and then the selector on top of it. The target stays frozen."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy, embedding, kl_div

from vocabx.config.sections.research import Draft
from vocabx.model.decoder import Decoder
from vocabx.model.load import mixed_precision
from vocabx.research.ubtree.proposer import Proposer, config_for
from vocabx.research.ubtree.selector import Selector
from vocabx.research.ubtree.states import IGNORE_INDEX, Blocks, CachedRow, shuffled_rows
from vocabx.training.loop import ParameterGroup, fit, linear_schedule

DEPTH_DECAY = 4  # a block's token k counts exp(-(k - 1) / DEPTH_DECAY)
RANDOM_NEGATIVES = 256  # tokens added to each softmax, for engines that score the whole vocabulary
ADAM_BETAS = (0.9, 0.95)
WEIGHT_DECAY = 0.01


def train_proposer(target: Decoder, cache_folder: Path, shortlist: torch.Tensor, options: Draft) -> Proposer:
    torch.manual_seed(options.seed)
    proposer = Proposer(config_for(target, options.layers, options.block)).to(target.device)
    # Late layers' states, and a few columns of each, are far larger than the rest, and would drown them.
    sample = next(shuffled_rows(cache_folder, target.device))
    feature_scale = 1 / sample.features.float().abs().mean(0).clamp(min=1e-4)

    def token_losses(row: CachedRow, blocks: Blocks) -> torch.Tensor:
        states = _proposer_states(proposer, target, row.features * feature_scale, row, blocks)
        has_label = blocks.labels != IGNORE_INDEX
        negatives = torch.randint(len(target.rows), (RANDOM_NEGATIVES,)).to(shortlist)
        scored_ids = torch.cat((shortlist, row.ids, row.answer_ids, negatives)).unique()
        logits = states[has_label] @ target.rows[scored_ids].float().T
        labels = torch.searchsorted(scored_ids, blocks.labels[has_label])
        return cross_entropy(logits.float(), labels, reduction="none")

    _train("training the proposer", proposer, token_losses, cache_folder, options.proposer_steps, options)
    proposer.fc.weight.mul_(feature_scale)  # so that it reads the features as they come
    return proposer


def train_selector(
    target: Decoder, proposer: Proposer, cache_folder: Path, shortlist: torch.Tensor, options: Draft
) -> Selector:
    """By KL divergence to the target, with both sides renormalised over the proposer's candidates."""
    torch.manual_seed(options.seed)
    selector = Selector(target.config.hidden_size, options.block - 1).to(target.device)

    def token_losses(row: CachedRow, blocks: Blocks) -> torch.Tensor:
        states = _proposer_states(proposer, target, row.features, row, blocks)
        has_label = blocks.labels != IGNORE_INDEX
        draftable_ids = torch.cat((shortlist, _prompt_ids(row))).unique()
        num_candidates = min(options.candidates, len(draftable_ids))
        logits, indices = (states @ target.rows[draftable_ids].float().T).topk(num_candidates)

        target_logits = target.logits(blocks.target_states[has_label].to(target.rows), draftable_ids)
        target_probs = target_logits.gather(1, indices[has_label]).softmax(-1)

        previous_ids = torch.cat((blocks.anchor_ids[:, None], blocks.labels[:, :-1].clamp(min=0)), dim=1)
        candidates = embedding(indices, selector.psi(target.embed(draftable_ids).float()))
        previous = selector.phi(target.embed(previous_ids[..., None]).float())
        scores = selector(states, logits, previous, candidates)[has_label][:, 0]
        return kl_div(scores.float().log_softmax(-1), target_probs, reduction="none").sum(1)

    _train("training the selector", selector, token_losses, cache_folder, options.selector_steps, options)
    return selector


def _prompt_ids(row: CachedRow) -> torch.Tensor:
    """A rare token must not be a candidate just because the answer holds it: in use, the answer is not known."""
    answer_indices = row.predicted_at[row.tokens_left > 0] + 1
    in_prompt = torch.ones_like(row.ids, dtype=torch.bool).index_fill(0, answer_indices, value=False)
    return row.ids[in_prompt]


def _proposer_states(
    proposer: Proposer, target: Decoder, features: torch.Tensor, row: CachedRow, blocks: Blocks
) -> torch.Tensor:
    context = proposer.context(features, row.positions)
    return torch.as_tensor(proposer(target, blocks.anchor_ids, blocks.anchor_positions, context, blocks.context_mask))


def _train(
    name: str,
    module: torch.nn.Module,
    token_losses: Callable[[CachedRow, Blocks], torch.Tensor],
    cache_folder: Path,
    steps: int,
    options: Draft,
) -> None:
    """`token_losses` gives one loss for each label of the blocks."""
    device = next(module.parameters()).device
    rows = shuffled_rows(cache_folder, device)
    max_depth = options.block - 1
    depth_weights = torch.exp(-torch.arange(max_depth, device=device) / DEPTH_DECAY)

    def next_loss() -> torch.Tensor:
        row = next(rows)
        blocks = row.sample_blocks(options.anchors, max_depth)
        weights = depth_weights.expand_as(blocks.labels)[blocks.labels != IGNORE_INDEX]
        with mixed_precision(device):
            return (token_losses(row, blocks) * weights).sum() / weights.sum()

    groups = [ParameterGroup(list(module.parameters()), linear_schedule(options.learning_rate, steps))]
    advice = "lower draft.learning_rate"
    list(fit(name, [module], groups, lambda _: [next_loss], advice, options.seed, betas=ADAM_BETAS, decay=WEIGHT_DECAY))
