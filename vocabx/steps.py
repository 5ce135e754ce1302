"""The five vocabulary stages over one folder. `dvc repro` runs them one by one, `vocabx build` in a row."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from vocabx.corpus.logs import LogReader
from vocabx.corpus.privacy import Screen
from vocabx.corpus.splits import Splits, write_splits
from vocabx.errors import VocabxError
from vocabx.files import replacing, replacing_folder, write_json
from vocabx.layout import FORMAT, Layout
from vocabx.params import Params
from vocabx.prediction import Prediction
from vocabx.vocabulary import selecting
from vocabx.vocabulary.base import Base
from vocabx.vocabulary.cost import Tariff
from vocabx.vocabulary.counting import Counts, write_counts
from vocabx.vocabulary.draft import write_tokenizer
from vocabx.vocabulary.estimating import Estimates, write_estimates
from vocabx.vocabulary.methods import Problem
from vocabx.vocabulary.mining import Mined, write_mined


@dataclass
class Steps:
    params: Params
    layout: Layout

    @cached_property
    def base(self) -> Base:
        return Base(self.params.model.name)

    @property
    def screen(self) -> Screen:
        return Screen(self.params.protect.personal, self.params.protect.patterns)

    def sample(self, test: Path | None = None) -> None:
        with replacing_folder(self.layout.splits) as folder:
            write_splits(LogReader(self.params.corpus, self.base.chat), test, self.params.sample, folder)

    def mine(self) -> None:
        params, splits = self.params, Splits(self.layout.splits)
        if params.select.min_records > (vouchers := splits.size("vouchers")):
            raise VocabxError(
                f"select.min_records is {params.select.min_records}, but fine-tuning sees only {vouchers} distinct "
                f"{'users' if params.corpus.user_column else 'requests'}, so no token could qualify; lower it, or add "
                "records"
            )
        with replacing_folder(self.layout.candidates) as folder:
            write_mined(self.base, splits, params.protect, self.screen, params.mine, params.select.min_records, folder)

    def count(self) -> None:
        with replacing_folder(self.layout.counts) as folder:
            write_counts(Mined(self.layout.candidates), folder)

    def estimate(self) -> None:
        params, layout = self.params, self.layout
        inputs = Mined(layout.candidates), Counts(layout.counts)
        with replacing_folder(layout.estimates) as folder:
            total = Splits(layout.splits).size("train")
            write_estimates(*inputs, params.estimate, params.select.min_records, total, folder)

    def problem(self) -> Problem:
        layout = self.layout
        inputs = Splits(layout.splits), Mined(layout.candidates), Counts(layout.counts), Estimates(layout.estimates)
        return Problem(self.base, *inputs, self.params.select, Tariff.of(self.params.prices, self.base), self.screen)

    def select(self) -> Prediction:
        problem, split = self.problem(), self.params.serve.split
        tokenizer = selecting.choose(problem)
        usage, base_usage = (selecting.held_out_usage(problem, t, split) for t in (tokenizer, self.base.tokenizer))
        prediction = selecting.predict(problem, tokenizer, usage, base_usage)
        savings = selecting.savings(problem, tokenizer, usage)
        with replacing_folder(self.layout.tokenizer) as folder:
            write_tokenizer(self.base, tokenizer, folder)
        with replacing(self.layout.new_tokens) as draft:
            savings.write_csv(draft)
        details = {
            "head_share": round(problem.tariff.head_share, 4),
            "candidates": len(problem.mined.macros) + len(problem.mined.subwords),
            "gains": problem.estimates.plan["gains"],
            "decisions": problem.mined.findings["decisions"],
            "envelope": problem.mined.findings["envelope"],
        }
        write_json(self.layout.vocabulary, {"format": FORMAT, **asdict(prediction), **details})
        return prediction
