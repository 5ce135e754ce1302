"""UBTree beside its parts and beside transformers' prompt lookup, in one run, in a project that has run `draft`."""

import argparse
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
import torch

from benchmarks.cells import print_table
from vocabx.config.layout import CONTROL, SIDES, Layout
from vocabx.config.settings import load_params
from vocabx.evaluation.timing import race, replies_of
from vocabx.model.decoder import Decoder
from vocabx.research.ubtree.drafter import Drafter
from vocabx.research.ubtree.speed import DraftingEngine, percent_identical, speedup, tokens_per_round
from vocabx.research.ubtree.stages.draft import load_side
from vocabx.research.ubtree.training import train_selector
from vocabx.research.ubtree.tree import TreeShape
from vocabx.serving.exchange import Reply, Request, Side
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


@dataclass(frozen=True)
class PromptLookup:
    """transformers' own, on the same packed weights."""

    target: Decoder

    def answer(self, requests: Sequence[Request], concurrency: int) -> list[Reply]:
        return list(map(self._reply, requests))

    def _reply(self, request: Request) -> Reply:
        clock = Clock()
        ids = torch.tensor([request.ids], device=self.target.device)
        [whole] = self.target.model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            prompt_lookup_num_tokens=LOOKUP_TOKENS,
            max_new_tokens=request.max_tokens,
            do_sample=False,
            streamer=clock,
        )
        answer_ids = whole[len(request.ids) :].tolist()
        started, first_token_at, *later_rounds = clock.times
        return Reply(
            self.target.codec.text(answer_ids),
            completion_tokens=len(answer_ids),
            seconds=clock.times[-1] - started,
            prefill_seconds=first_token_at - started,
            rounds=len(later_rounds),
        )


def compare(title: str, ways: Mapping[str, Side], count: int) -> None:
    """The first way is plain decoding."""
    answers = {name: replies_of(rounds) for name, rounds in race(ways, count).items()}
    plain = next(iter(answers.values()))
    rows = [
        (name, f"{tokens_per_round(replies):.2f}", f"{speedup(replies, plain):.2f}", percent_identical(replies, plain))
        for name, replies in answers.items()
    ]
    print_table(pl.DataFrame(rows, [title, "tokens a round", "speed-up", "identical, %"], orient="row"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, metavar="PROJECT")
    parser.add_argument("--side", choices=SIDES, default=CONTROL)
    parser.add_argument("--requests", type=int, default=20, help="for each table")
    options = parser.parse_args()
    layout = Layout(options.project)
    project = Project(load_params(layout.params), layout)
    target, stored, requests = load_side(project, options.side, None)
    ubtree = replace(stored, lookup=False)
    greedy_answers = layout.draft_paths(options.side).greedy
    greedy_selector = train_selector(target, stored.proposer, greedy_answers, stored.shortlist, project.params.draft)

    def ways(subset: Sequence[Request], drafters: Mapping[str, Drafter], temperature: float = 0.0) -> dict[str, Side]:
        with_plain = {"plain": None, **drafters}
        return {
            name: Side(DraftingEngine(target, drafter, temperature), subset) for name, drafter in with_plain.items()
        }

    parts = {
        "the proposer as a chain": replace(ubtree, selector=None, shape=TreeShape(stored.shape.nodes, 1)),
        "a tree without the selector": replace(ubtree, selector=None),
        "UBTree": ubtree,
        "UBTree with lookup": replace(ubtree, lookup=True),
    }
    selectors = {"selector from sampled answers": ubtree, "from greedy ones": replace(ubtree, selector=greedy_selector)}
    longest = sorted(requests, key=lambda request: -len(request.ids))
    print(f"The tree has {stored.shape.nodes} nodes.\n")
    for title, subset in (("greedy", requests), ("the longest prompts", longest)):
        rival = {"transformers' prompt lookup": Side(PromptLookup(target), subset)}
        compare(title, ways(subset, parts) | rival, min(options.requests, len(subset)))
    compare("temperature 1", ways(requests, selectors, 1.0), min(options.requests, len(requests)))


if __name__ == "__main__":
    main()
