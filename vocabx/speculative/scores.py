"""The content of draft.json: each side with its drafter, against plain decoding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.evaluation.intervals import draws, interval
from vocabx.model.decoder import CachedDecoder
from vocabx.serving.exchange import Request
from vocabx.speculative.drafter import Drafter
from vocabx.speculative.speed import Answer, identical, race, speedup, tokens_per_round, way_of

PLAIN, TREE, WITH_LOOKUP = "plain", "ubtree", "ubtree_with_lookup"


class Entrant(NamedTuple):
    target: CachedDecoder
    drafter: Drafter
    requests: Sequence[Request]


def score(sides: Mapping[str, Entrant]) -> dict[str, Any]:
    ways = {
        f"{side} {name}": way_of(target, requests, own)
        for side, (target, drafter, requests) in sides.items()
        for name, own in {
            PLAIN: None,
            TREE: replace(drafter, lookup=False),
            WITH_LOOKUP: replace(drafter, lookup=True),
        }.items()
    }
    count = len(sides[ADAPTED].requests)
    answers, results = race(ways, count), {side: dict[str, Any]() for side in SIDES}
    for way, own in answers.items():
        side, name = way.split()
        plain = answers[f"{side} {PLAIN}"]
        results[side][name] = {
            "identical": identical(own, plain),
            "tokens_per_round": tokens_per_round(own),
            "speedup": speedup(own, plain),
            "prefill_milliseconds": round(1000 * float(np.mean([answer.prefill_seconds for answer in own])), 2),
            "decode_milliseconds": round(1000 * float(np.mean([answer.decode_seconds for answer in own])), 2),
            **cost_cut(own, answers[f"{CONTROL} {PLAIN}"], sides[side].target.end_ids),
        }
    adapted, control = (results[side][WITH_LOOKUP if sides[side].drafter.lookup else TREE] for side in SIDES)
    return {
        "requests": count,
        "identical": min(own["identical"] for side in results.values() for own in side.values()),
        "tokens_per_round": adapted["tokens_per_round"],
        "speedup": adapted["speedup"],
        "control_speedup": control["speedup"],
        "combined_cost_cut": adapted["cost_cut"],
        "nodes": {side: sides[side].drafter.shape.nodes for side in SIDES},
        **results,
    }


def cost_cut(answers: Sequence[Answer], control: Sequence[Answer], end_ids: set[int]) -> dict[str, Any]:
    """Prefill included. As in the main benchmark, an answer that was cut off saves nothing, however soon it came."""
    own, rival = (np.array([a.prefill_seconds + a.decode_seconds for a in side]) for side in (answers, control))
    own = np.where([answer.tokens[-1] in end_ids for answer in answers], own, np.maximum(own, rival))
    drawn = draws(len(own))
    return {
        "cost_cut": round(float(100 - 100 * own.sum() / rival.sum()), 2),
        "cost_interval": interval(100 - 100 * own[drawn].sum(axis=1) / rival[drawn].sum(axis=1)),
    }
