"""Both sides on the same held-out requests, with their drafters and without."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from vocabx.common.files import write_json
from vocabx.common.hardware import describe_hardware
from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.evaluation.timing import Round, compare_cost, race, replies_of, summary
from vocabx.model.decoder import Decoder
from vocabx.research.ubtree.drafter import Drafter
from vocabx.research.ubtree.folder import load_drafter
from vocabx.research.ubtree.report import Decoding, DraftReport
from vocabx.research.ubtree.speed import DraftingEngine, percent_identical, speedup, tokens_per_round
from vocabx.serving.exchange import Request, Side, requests_for
from vocabx.stages.project import Project

PLAIN = "plain"
TREE = "ubtree"
WITH_LOOKUP = "ubtree_with_lookup"


class LoadedSide(NamedTuple):
    target: Decoder
    drafter: Drafter
    requests: list[Request]  # held out


def run(project: Project) -> None:
    loaded = {side: load_side(project, side, project.params.draft.requests) for side in SIDES}
    num_requests = len(loaded[ADAPTED].requests)
    engines = {}
    for side, (target, drafter, requests) in loaded.items():
        drafters = {PLAIN: None, TREE: replace(drafter, lookup=False), WITH_LOOKUP: replace(drafter, lookup=True)}
        for method, method_drafter in drafters.items():
            engines[f"{side} {method}"] = Side(DraftingEngine(target, method_drafter), requests)
    rounds = race(engines, num_requests)

    results = {side: {method: _score(rounds, side, method) for method in (PLAIN, TREE, WITH_LOOKUP)} for side in SIDES}
    adapted = results[ADAPTED][WITH_LOOKUP]
    report = DraftReport(
        requests=num_requests,
        identical=min(decoding.identical for decodings in results.values() for decoding in decodings.values()),
        tokens_per_round=adapted.tokens_per_round,
        speedup=adapted.speedup,
        control_speedup=results[CONTROL][WITH_LOOKUP].speedup,
        combined_cost_cut=adapted.cost_cut,
        nodes={side: loaded[side].drafter.shape.nodes for side in SIDES},
        adapted=results[ADAPTED],
        control=results[CONTROL],
        hardware=describe_hardware(),
    )
    write_json(project.layout.draft, report)


def load_side(project: Project, side: str, max_requests: int | None) -> LoadedSide:
    serve = project.params.serve
    target = Decoder(project.layout.models / side)
    drafter = load_drafter(project.layout.draft_paths(side).drafter, target)
    conversations = [record.conversation for record in project.splits.records(serve.split, max_requests)]
    return LoadedSide(target, drafter, requests_for(target.codec, conversations, serve.max_answer_tokens))


def _score(rounds: Mapping[str, list[Round]], side: str, method: str) -> Decoding:
    method_rounds = rounds[f"{side} {method}"]
    replies = replies_of(method_rounds)
    plain_replies = replies_of(rounds[f"{side} {PLAIN}"])
    timing = summary(method_rounds)
    cost = compare_cost(method_rounds, rounds[f"{CONTROL} {PLAIN}"])
    return Decoding(
        identical=percent_identical(replies, plain_replies),
        tokens_per_round=tokens_per_round(replies),
        speedup=speedup(replies, plain_replies),
        prefill_milliseconds=timing.prefill_milliseconds,
        decode_milliseconds=timing.decode_milliseconds,
        cost_cut=cost.cut,
        cost_interval=cost.interval,
    )
