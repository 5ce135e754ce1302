"""Learn labels, and meanwhile keep to the base's probabilities on text that the base wrote itself.

That text stands in for all that the base was trained on, so no corpus in its old languages is needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from transformers import PreTrainedModel

from vocabx.training.loss import answer_logits, cross_entropy
from vocabx.training.packing import Example, pack_one

TOP_K = 16  # of the base's probabilities that are kept at each token; all others are one more outcome
WEIGHT = 4  # of a replayed token beside a label's; its loss starts at 0, so it only holds back
MIN_REST = 1e-6  # in 32 bits, less than this cannot be told from what the top ones leave


@dataclass(frozen=True)
class ReplayedExample(Example):
    topk_ids: torch.Tensor  # a row for each token of the answer
    topk_probs: torch.Tensor


@torch.no_grad()
def replayed(base: PreTrainedModel, example: Example, new_ids: torch.Tensor) -> ReplayedExample:
    """`example` is in the base's ids, and the result in those of the model that trains: `new_ids` of each base id."""
    probs = answer_logits(base, pack_one([example])).softmax(-1, dtype=torch.float32)
    top = probs[:, : len(new_ids)].topk(TOP_K)
    prompt, answer = (new_ids[list(ids)].tolist() for ids in (example.prompt, example.answer))
    return ReplayedExample(prompt, answer, new_ids[top.indices.cpu()], top.values.cpu())


def replay_loss(model: PreTrainedModel, examples: Sequence[Example]) -> torch.Tensor:
    batch = pack_one(examples)
    logits = answer_logits(model, batch)
    losses = []
    for example, example_logits in zip(examples, logits.split(batch.answer_lengths), strict=True):
        if isinstance(example, ReplayedExample):
            losses.append(WEIGHT * _divergence(example_logits, example))
        else:
            losses.append(cross_entropy(example_logits, torch.tensor(example.answer, device=logits.device)).sum())
    return torch.stack(losses).sum()


def _divergence(logits: torch.Tensor, example: ReplayedExample) -> torch.Tensor:
    topk_ids = example.topk_ids.to(logits.device)
    topk_probs = example.topk_probs.to(logits.device)
    log_probs = logits.log_softmax(-1, dtype=torch.float32)
    rest_log_prob = log_probs.scatter(1, topk_ids, torch.finfo(log_probs.dtype).min).logsumexp(1, keepdim=True)
    rest_prob = (1 - topk_probs.sum(1, keepdim=True)).clamp(min=MIN_REST)
    outcome_log_probs = torch.cat((log_probs.gather(1, topk_ids), rest_log_prob), dim=1)
    return torch.nn.functional.kl_div(outcome_log_probs, torch.cat((topk_probs, rest_prob), dim=1), reduction="sum")
