"""UBTree beside its parts and beside transformers' prompt lookup, in one run, in a project that has run `draft`."""

import argparse
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl
import torch

from benchmarks.cells import print_table
from vocabx.config.layout import CONTROL, SIDES, Layout
from vocabx.config.settings import load_params
from vocabx.model.decoder import CachedDecoder
from vocabx.serving.exchange import Request
from vocabx.speculative.drafter import Drafter
from vocabx.speculative.recipes import train_selector
from vocabx.speculative.speed import Answer, Way, identical, race, speedup, tokens_per_round, way_of
from vocabx.speculative.tree import Shape
from vocabx.stages.draft.scores import entrant
from vocabx.stages.project import Project

LOOKUP_TOKENS = 10


class Clock:
    """A streamer: `generate` puts the prompt, and then the tokens of each pass."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _ids: torch.Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def prompt_lookup(target: CachedDecoder, requests: Sequence[Request]) -> Way:
    """On the same packed weights."""

    def answer(number: int) -> Answer:
        clock, ids = Clock(), torch.tensor([requests[number].ids], device=target.device)
        [written] = target.model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            prompt_lookup_num_tokens=LOOKUP_TOKENS,
            max_new_tokens=requests[number].max_tokens,
            do_sample=False,
            streamer=clock,
        )
        started, read, *_ = clock.times
        return Answer(written[ids.shape[1] :].tolist(), len(clock.times) - 2, read - started, clock.times[-1] - read)

    return answer


def compare(title: str, ways: Mapping[str, Way], count: int) -> None:
    """The first way is plain decoding."""
    answers = race(ways, count)
    plain = next(iter(answers.values()))
    rows = [
        (name, f"{tokens_per_round(own):.2f}", f"{speedup(own, plain):.2f}", identical(own, plain))
        for name, own in answers.items()
    ]
    print_table(pl.DataFrame(rows, [title, "tokens a round", "speed-up", "identical, %"], orient="row"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, metavar="PROJECT")
    parser.add_argument("--side", choices=SIDES, default=CONTROL)
    parser.add_argument("--requests", type=int, default=20, help="for each table")
    options = parser.parse_args()
    layout, count = Layout(options.project), options.requests
    project = Project(load_params(layout.params), layout)
    target, stored, requests = entrant(project, options.side, None)
    ubtree, greedy = replace(stored, lookup=False), layout.draft_paths(options.side).greedy
    cold = train_selector(target, stored.proposer, greedy, stored.shortlist, project.params.draft)

    def ways(own: Sequence[Request], drafters: Mapping[str, Drafter], temperature: float = 0.0) -> dict[str, Way]:
        return {name: way_of(target, own, each, temperature) for name, each in {"plain": None, **drafters}.items()}

    parts = {
        "the proposer as a chain": replace(ubtree, selector=None, shape=Shape(stored.shape.nodes, 1)),
        "a tree without the selector": replace(ubtree, selector=None),
        "UBTree": ubtree,
        "UBTree with lookup": replace(ubtree, lookup=True),
    }
    selectors = {"selector from hot answers": ubtree, "from greedy ones": replace(ubtree, selector=cold)}
    longest = sorted(requests, key=lambda request: -len(request.ids))
    print(f"The tree has {stored.shape.nodes} nodes.\n")
    for title, own in (("greedy", requests), ("the longest prompts", longest)):
        rival = {"transformers' prompt lookup": prompt_lookup(target, own)}
        compare(title, ways(own, parts) | rival, min(count, len(own)))
    compare("temperature 1", ways(requests, selectors, 1.0), min(count, len(requests)))


if __name__ == "__main__":
    main()
