"""Does a running server give a model's own answers? It is asked as a client asks, and transformers is the judge."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from vocabx.common.errors import VocabxError
from vocabx.corpus.conversation import Conversation
from vocabx.model.generation import judged_temperature
from vocabx.serving.engines.client import connected
from vocabx.serving.engines.in_process import InProcess
from vocabx.serving.engines.openai_api import Completions, api_key, api_root, listed_models
from vocabx.serving.exchange import Reply, Request, by_length, requests_for
from vocabx.serving.gguf.tokens import takes_text
from vocabx.serving.greedy import decode_greedily
from vocabx.tokenizer.codec import Codec

NEAR_TIE = 0.5  # in logits. Another engine's rounding can tip a closer choice.
MAX_DIFFERING_SHARE = 0.05
CONCURRENCY = 4
BATCH_SIZE = 8
TIMEOUT_SECONDS = 300


class Difference(NamedTuple):
    expected: str
    served: str


class Comparison(NamedTuple):
    same: int
    near_ties: int
    differences: list[Difference]  # that no near tie explains

    @property
    def passes(self) -> bool:
        return len(self.differences) <= MAX_DIFFERING_SHARE * (self.same + self.near_ties + len(self.differences))


def compare_with_server(
    folder: Path, conversations: Sequence[Conversation], url: str, served_name: str | None, likely_name: str
) -> Comparison:
    """Without a `served_name`, the model is the server's only one, or the one whose name begins with `likely_name`."""
    root = api_root(url)
    codec = Codec(folder)
    requests = requests_for(codec, conversations, None)
    ask = Completions(
        codec,
        served_name or _model_name(root, likely_name),
        send_ids=not takes_text(codec),
        stream=False,
        as_client=True,
        # A greedy model's server must be greedy unasked. Samples cannot be compared, so any other is asked to be.
        sets_sampling=judged_temperature(folder) > 0,
    )
    with connected(ask, root, CONCURRENCY, TIMEOUT_SECONDS, api_key()) as engine:
        replies = engine.answer(requests, CONCURRENCY)

    reference = InProcess(folder)
    same = near_ties = 0
    differences = []
    for batch in by_length(requests, BATCH_SIZE):
        prompts = [requests[index].ids for index in batch]
        answers = decode_greedily(reference.model, prompts, reference.eos_token_ids, requests[0].max_tokens).answers
        for index, answer in zip(batch, answers, strict=True):
            reply = replies[index]
            expected = _visible(reference, answer).rstrip()
            if reply.failure:
                differences.append(Difference(expected, reply.failure))
            elif _without_controls(codec, reply.text).strip() == expected:
                same += 1
            elif _leaves_at_a_near_tie(reference, requests[index], answer, reply):
                near_ties += 1
            else:
                differences.append(Difference(expected, reply.text))
    return Comparison(same, near_ties, differences)


def _model_name(root: str, likely_name: str) -> str:
    listed = listed_models(root)
    fitting = listed if len(listed) == 1 else [name for name in listed if name.startswith(f"{likely_name}.")]
    if len(fitting) != 1:
        raise VocabxError(f"{root} serves {', '.join(listed) or 'no model'}; name the one to check with --check-model")
    return fitting[0]


@torch.inference_mode()
def _leaves_at_a_near_tie(reference: InProcess, request: Request, answer: list[int], reply: Reply) -> bool:
    served = _without_controls(reference.codec, reply.text).strip()
    shared = 0
    while shared < len(answer) - 1 and served.startswith(_visible(reference, answer[: shared + 1])):
        shared += 1
    ids = torch.tensor([request.ids + answer[:shared]], device=reference.model.device)
    logits = reference.model(ids, logits_to_keep=1).logits[0, -1].float()
    so_far = _visible(reference, answer[:shared])
    for token in (logits >= logits.max() - NEAR_TIE).nonzero()[:, 0].tolist():
        text = _visible(reference, [*answer[:shared], token])
        if token in reference.eos_token_ids:
            if reply.ended and served == so_far.rstrip():
                return True
        elif token != answer[shared] and text != so_far and served.startswith(text):
            return True
    return False


def _visible(reference: InProcess, ids: Sequence[int]) -> str:
    """Less what engines differ on: opening blanks, special tokens, and a character that is still incomplete."""
    text = reference.codec.text([token for token in ids if token not in reference.eos_token_ids])
    return _without_controls(reference.codec, text).lstrip().rstrip("\ufffd")


def _without_controls(codec: Codec, text: str) -> str:
    for control in codec.chat.controls:
        text = text.replace(control, "")
    return text
