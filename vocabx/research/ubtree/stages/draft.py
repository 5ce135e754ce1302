"""Both sides on the same held-out requests, with their drafters and without."""

from collections.abc import Mapping
from dataclasses import replace

from vocabx.common.files import write_json
from vocabx.common.hardware import describe_hardware
from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.evaluation.timing import Round, compare_cost, race, replies_of, summary
from vocabx.model.decoder import Decoder
from vocabx.report.results import Decoding, DraftReport
from vocabx.research.ubtree.drafter import Drafter
from vocabx.research.ubtree.folder import load_drafter
from vocabx.research.ubtree.speed import DraftingEngine, identical, speedup, tokens_per_round
from vocabx.serving.exchange import Request, Side, requests_for
from vocabx.stages.project import Project

PLAIN, TREE, WITH_LOOKUP = "plain", "ubtree", "ubtree_with_lookup"


def run(project: Project) -> None:
    entrants = {side: entrant(project, side, project.params.draft.requests) for side in SIDES}
    ways: dict[str, Side] = {}
    for side, (target, drafter, requests) in entrants.items():
        drafters = {PLAIN: None, TREE: replace(drafter, lookup=False), WITH_LOOKUP: replace(drafter, lookup=True)}
        ways |= {f"{side} {name}": Side(DraftingEngine(target, own), requests) for name, own in drafters.items()}
    rounds = race(ways, len(requests))
    results = {side: {name: _scored(rounds, side, name) for name in drafters} for side in SIDES}
    adapted, control = (results[side][WITH_LOOKUP if entrants[side][1].lookup else TREE] for side in SIDES)
    report = DraftReport(
        requests=len(requests),
        identical=min(own.identical for side in results.values() for own in side.values()),
        tokens_per_round=adapted.tokens_per_round,
        speedup=adapted.speedup,
        control_speedup=control.speedup,
        combined_cost_cut=adapted.cost_cut,
        nodes={side: drafter.shape.nodes for side, (_, drafter, _) in entrants.items()},
        adapted=results[ADAPTED],
        control=results[CONTROL],
        hardware=describe_hardware(),
    )
    write_json(project.layout.draft, report)


def _scored(rounds: Mapping[str, list[Round]], side: str, name: str) -> Decoding:
    """Speed is against the side's own plain decoding, and cost against the control's."""
    own, plain = rounds[f"{side} {name}"], replies_of(rounds[f"{side} {PLAIN}"])
    replies, timing, cost = replies_of(own), summary(own), compare_cost(own, rounds[f"{CONTROL} {PLAIN}"])
    return Decoding(
        identical=identical(replies, plain),
        tokens_per_round=tokens_per_round(replies),
        speedup=speedup(replies, plain),
        prefill_milliseconds=timing.prefill_milliseconds,
        decode_milliseconds=timing.decode_milliseconds,
        cost_cut=cost.cut,
        cost_interval=cost.interval,
    )


def entrant(project: Project, side: str, count: int | None) -> tuple[Decoder, Drafter, list[Request]]:
    serve, target = project.params.serve, Decoder(project.layout.models / side)
    conversations = [record.conversation for record in project.splits.records(serve.split, count)]
    requests = requests_for(target.codec, conversations, serve.max_answer_tokens)
    return target, load_drafter(project.layout.draft_paths(side).drafter, target), requests
