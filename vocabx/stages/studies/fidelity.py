"""Is the adapted model still its control beyond the logs, and when it samples?"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean

import numpy as np
import torch

from vocabx.common.errors import VocabxError
from vocabx.common.files import write_json
from vocabx.common.progress import tracked
from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.held_out import held_out, requests_of, trained_on
from vocabx.corpus.variations import KINDS, Varier
from vocabx.evaluation.likelihood import answer_bits, per_byte
from vocabx.evaluation.quality import Metric, metrics_for
from vocabx.evaluation.scoring import compare
from vocabx.report.results import Fidelity, Variation
from vocabx.serving.engines.in_process import InProcess
from vocabx.serving.exchange import Reply, answer_limit, by_length, requests_for
from vocabx.serving.greedy import decode_greedily
from vocabx.stages.project import Project


def run(project: Project) -> None:
    params, splits = project.params, project.splits
    serve = params.serve
    records = islice(held_out(splits, trained_on(requests_of(splits)), [serve.split]), params.evaluate.varied_requests)
    logged = [record.conversation for record in records if record.conversation.context]
    if not logged:
        raise VocabxError("fidelity needs held-out requests with answers; for plain text, use `vocabx run evaluate`")
    engines = {side: InProcess(project.layout.models / side) for side in SIDES}
    pair = _Pair(engines, serve.max_answer_tokens or answer_limit(engines[CONTROL].codec, logged), serve.batch_size)
    metrics = metrics_for([conversation.answer for conversation in logged])
    name = "field_f1" if "field_f1" in metrics else next(iter(metrics))
    metric = metrics[name] if params.has_references else None

    usual = pair.replies(logged)
    answered = [asked._replace(answer=reply.text) for asked, reply in zip(logged, usual[CONTROL], strict=True)]
    variations = {"as_logged": _variation(usual, logged, metric)}
    varier = Varier(held_out=True)
    for kind in tracked(KINDS, "varying the requests", len(KINDS)):
        varied = [varier.varied(kind, asked, answered[number - 1]) for number, asked in enumerate(logged)]
        variations[kind] = _variation(pair.replies(varied), varied, None if kind == "general" else metric)
    rng = random.Random(0)
    prefills = [reply.text[: rng.choice(pair.token_starts(reply.text))] for reply in usual[CONTROL]]
    variations["prefilled"] = _variation(pair.replies(logged, prefills), logged, metric)
    bits = pair.divergence(logged)
    result = Fidelity(requests=len(logged), metric=name, variations=variations, divergence_bits_per_byte=bits)
    write_json(project.layout.fidelity, result)


@dataclass(frozen=True)
class _Pair:
    engines: Mapping[str, InProcess]
    max_tokens: int
    batch_size: int

    def replies(self, conversations: Sequence[Conversation], prefills: Sequence[str] = ()) -> dict[str, list[Reply]]:
        """Each side tokenizes a prefill itself, as a server would. The replies' texts begin with it."""
        prefills = prefills or [""] * len(conversations)
        replies = {}
        for side, engine in self.engines.items():
            requests = requests_for(engine.codec, conversations, self.max_tokens)
            leads = engine.codec.reader.encode_batch_fast(list(prefills), add_special_tokens=False)
            requests = [
                request._replace(ids=request.ids + lead.ids) for request, lead in zip(requests, leads, strict=True)
            ]
            written = zip(prefills, engine.answer(requests, self.batch_size), strict=True)
            replies[side] = [replace(reply, text=prefill + reply.text) for prefill, reply in written]
        return replies

    def token_starts(self, answer: str) -> list[int]:
        """In the first half of the control's split, after its first token."""
        offsets = self.engines[CONTROL].codec.tokenizer.encode(answer, add_special_tokens=False).offsets
        return [start for start, _ in offsets[1 : len(offsets) // 2 + 1]] or [0]

    def divergence(self, conversations: Sequence[Conversation]) -> float | None:
        """The bits that the adapted model adds, on answers that the control samples. Only its own split counts."""
        control = self.engines[CONTROL]
        sampled = []
        requests = requests_for(control.codec, conversations, self.max_tokens)
        torch.manual_seed(0)
        for batch in by_length(requests, self.batch_size):
            prompts = [requests[number].ids for number in batch]
            answers = decode_greedily(
                control.model, prompts, control.eos_token_ids, self.max_tokens, temperature=1
            ).answers
            for number, ids in zip(batch, answers, strict=True):
                if len(ids) > 1 and ids[-1] in control.eos_token_ids:
                    sampled.append(conversations[number]._replace(answer=control.codec.text(ids[:-1])))
        if not sampled:
            return None
        bits = {side: answer_bits(engine.model, engine.codec, sampled) for side, engine in self.engines.items()}
        return per_byte(bits[ADAPTED] - bits[CONTROL], sampled)


def _variation(
    replies: Mapping[str, Sequence[Reply]], asked: Sequence[Conversation], metric: Metric | None
) -> Variation:
    def same(adapted: Reply, control: Reply) -> bool:
        """An answer that was cut off agrees if it does as far as it goes."""
        cut_off = [len(reply.text) for reply in (adapted, control) if not reply.ended]
        length = min(cut_off, default=None)
        return adapted.text[:length] == control.text[:length]

    agreement = 100 * fmean(map(same, replies[ADAPTED], replies[CONTROL]))
    if metric is None:
        return Variation(agreement=agreement)
    wanted = [conversation.answer for conversation in asked]
    scores = {
        side: np.array([metric(reply.text, text) for reply, text in zip(replies[side], wanted, strict=True)])
        for side in SIDES
    }
    return Variation(agreement=agreement, quality=compare(scores[ADAPTED], scores[CONTROL]))
