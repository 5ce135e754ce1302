"""The params that choose the vocabulary."""

from typing import Literal, Self, get_args

from pydantic import model_validator as validator
from pydantic.types import NonNegativeInt, PositiveInt

from vocabx.config.sections.base import Price, Section, Share, param

Probing = Literal["tokens2words", "fragmend", "fragmend-priced"]
Method = Literal["vocabx", "merges", "fvt", "mwt", "inplace", "inplace-crossword", "adaptivocab", Probing]
Kind = Literal["words", "lines", "phrases", "sentences", "structures"]
Gains = Literal["auto", "exact", "sample", "estimator"]
MAX_NEW_TOKENS = 200_000


class Prices(Section):
    system: Price | None = param(None, "price of a token of the system prompt; null: 0 if serve.prefix_cache, or 1")
    user: Price = param(1, "price of any other token that the model reads")
    answer: Price = param(7.4, "price of a token that the model writes")
    request: Price = param(0, "price of a request apart from its tokens; changes only the prediction")
    head_share: Share | None = param(None, "the head's share of a written token's cost; null asks the config")

    @validator(mode="after")
    def _something_costs(self) -> Self:
        if not self.answer:
            raise ValueError("prices.answer must be above 0")
        return self


class Mine(Section):
    kinds: list[Kind] = param(list(get_args(Kind)), "what to propose; structures are punctuated runs, as in JSON")
    forks: bool = param(True, "also propose the repeats that begin where answers part ways")


class Estimate(Section):
    gains: Gains = param("auto", "exact, sample or estimator; auto is exact where that is affordable")
    records: PositiveInt | None = param(None, "size of the sample; null for as many as are affordable")
    risk_weight: Price = param(0.25, "without a teacher: the price of each bit that a token hides, as counts guess it")
    recurrence: bool = param(True, "text that stopped coming counts for less; turn off if logs are sorted by topic")
    turnover: Share = param(0.5, "share of the long passages that pruning expects to give way to new ones like them")
    novelty: NonNegativeInt = param(3, "without a teacher, a phrase's first so many records stand for new ones like it")
    min_uses: PositiveInt | None = param(4, "without one, how many of a token's records must use it; null: min_records")
    recut_cost: float = param(
        0.0, "fragmend: the tokens charged each time that a fragment cuts a base token", ge=0, le=1000
    )


class Select(Section):
    method: Method = param("vocabx", "vocabx, merges (which llama.cpp reads as well as writes), or a published one")
    new_tokens: int = param(200, "cap on all new entries, with any bytes that the base lacks", ge=0, le=MAX_NEW_TOKENS)
    subwords: NonNegativeInt | None = param(None, "cap on new merges inside words; null lets the criterion decide")
    macros: NonNegativeInt | None = param(None, "cap on tokens for whole words and phrases; null likewise")
    risk_weight: Price = param(
        10.0, "distill: a macro may hide a choice that the baseline doubts under 1 time in so many"
    )
    write_only: Literal["auto"] | bool = param("auto", "no prompt is read with macros; auto: if distilling")
    prune: bool = param(True, "drop base tokens that save less than their rows cost")
    min_records: PositiveInt = param(8, "a new token must stand in this many distinct fine-tuning records")

    @property
    def probes(self) -> bool:
        return self.method in get_args(Probing)

    @validator(mode="after")
    def _layers_fit(self) -> Self:
        for layer, cap in (("subwords", self.subwords), ("macros", self.macros)):
            if cap is not None and cap > self.new_tokens:
                raise ValueError(
                    f"select.{layer} ({cap}) is above select.new_tokens ({self.new_tokens}), the cap on all new "
                    "entries; lower the one or raise the other"
                )
        return self
