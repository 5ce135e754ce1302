"""The subword layer of the search: merges learned on the distinct words, weighted by their uncovered price."""

import math

import numpy as np
import polars as pl

from vocabx.vocabulary.bpe import Merge, Merger, Run
from vocabx.vocabulary.endings import ending_places
from vocabx.vocabulary.estimating import eligible
from vocabx.vocabulary.methods.problem import Problem
from vocabx.vocabulary.methods.workload import Workload, priced
from vocabx.vocabulary.text import Longs, Ragged

# Of a merge's mean record, which stands in for its best one: the distinct words do not tell that.
DISCOUNT = 1.5
SHREDDED = 3  # base tokens; after a shorter word, macros serve a mark better than endings do


class Subwords:
    """The sequences to merge are the words that the base splits and then, with its mark, each word that has one."""

    def __init__(self, problem: Problem, work: Workload) -> None:
        self.base, self.work = problem.base, work
        self.min_records = problem.options.min_records
        words, counts, text = problem.mined.words, problem.counts, work.text
        self.base_lengths = words["tokens"].list.len().to_numpy().astype(np.int64)
        self.lengths = self.base_lengths.copy()  # of each word, under the merges last learned
        self.open = np.flatnonzero(words["splittable"].to_numpy() & (self.base_lengths > 1))

        allowed = eligible(counts.subwords, self.min_records)
        luck = (
            priced(counts.subwords[allowed.nonzero()[0]], problem.role_prices)
            / counts.subwords["records"].to_numpy()[allowed]
        )
        runs = problem.mined.subwords["items"].filter(allowed).to_list()
        self.luck = dict(zip(map(tuple, runs), (DISCOUNT * luck).tolist(), strict=True))

        # Endings are not counted over the whole training set, so they are only for text with nothing to protect.
        protected = problem.mined.findings["decisions"] or (counts.words["violations"] + counts.words["quoted"]).sum()
        places = ending_places(self.base, words, text)[: 0 if protected else None]
        keys = text.words[places - 1].astype(np.int64) * len(words) + text.words[places]
        distinct, self.ending_at, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        self.ending_places, (self.stems, self.marks) = places, np.divmod(distinct, len(words))
        self.by_ending = Ragged(
            places[np.argsort(keys, kind="stable")].astype(np.int32), np.append(0, np.cumsum(sizes))
        )
        ended = words["tokens"].gather(self.stems).list.concat(words["tokens"].gather(self.marks))
        self.tokens = Ragged.of(pl.concat((words["tokens"].gather(self.open), ended)))
        self.seams = self.tokens.starts[len(self.open) : -1] + self.base_lengths[self.stems]

    def learn(self, limit: int, floor: float) -> list[Merge]:
        """Learn the merges anew, and set the price that the parse pays for each word that no macro covers."""
        work, parse, places = self.work, self.work.parse, self.ending_places
        plain = parse.visited & (parse.choice < 0)
        paired = np.bincount(self.ending_at, work.prices[places] * (plain[places] & plain[places - 1]), len(self.stems))
        ended = paired * work.word_scales[self.stems] * (self.base_lengths[self.stems] >= SHREDDED)
        bare = work.uncovered(work.word_prices) - sum(
            np.bincount(part, ended, len(self.lengths)) for part in (self.stems, self.marks)
        )
        merger = Merger(self.tokens, np.repeat(np.append(bare[self.open].clip(0), ended), self.tokens.lengths))
        merges = merger.learn(limit, floor, self._penalty)
        self.lengths[self.open], with_mark = np.split(merger.lengths(), [len(self.open)])
        np.multiply(work.prices, self.lengths[work.text.words], out=parse.plain)
        saved = work.prices[places] * (self.lengths[self.stems] + self.lengths[self.marks] - with_mark)[self.ending_at]
        parse.plain[places] -= saved
        # A macro that takes the word leaves its mark alone, and so gives that saving back.
        parse.prices[places - 1] = work.prices[places - 1] + saved * (parse.choice[places] < 0)
        return merges

    def _penalty(self, run: Run, places: Longs) -> float:
        spelled = "".join(self.base.tokens[token] for token in run)
        blank = not spelled.strip(self.base.family.spelling(" \t\r\n"))  # could join a prompt to its answer
        if blank or spelled in self.base.ids:
            return math.inf
        endings, text = np.searchsorted(self.tokens.starts, places, side="right") - 1 - len(self.open), self.work.text
        if endings[0] < 0 or not places[0] < self.seams[endings[0]] < places[0] + len(run):
            return self.luck.get(run, math.inf)
        starts = self.by_ending.starts
        marks = Ragged.cut(self.by_ending.items, starts[endings], starts[endings + 1] - starts[endings]).items
        records = np.unique(text.records[marks])
        if text.finetuned[records].sum() < self.min_records:
            return math.inf
        return DISCOUNT * float(self.work.prices[marks].sum()) / len(records)
