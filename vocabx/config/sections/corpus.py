"""The params that say how the logs are read and split."""

from typing import Literal, Self

from pydantic import model_validator as validator
from pydantic.types import NonNegativeInt, PositiveInt

from vocabx.config.sections.base import Section, Share, param


class Corpus(Section):
    path: str = param("data/intents", "the logs: a file, a glob, or a folder, in which `test` is held out")
    prompt_column: str | None = param(None, "for records of no known form: the request's column or key")
    answer_column: str | None = param(None, "and the answer's; dots reach into objects and lists")
    system_column: str | None = param(None, "the one that holds a system prompt, unless it is called system")
    user_column: str | None = param(None, "the one with a user's id; select.min_records then counts users")
    skip_share: Share = param(0.0, "share of the records that may be broken, and skipped")
    turns: Literal["all", "last"] = param("all", "which of a chat's assistant turns are answers")
    part_separator: str | None = param(None, "what your server joins a message's text parts with; null as vLLM does")
    unanswered: bool = param(False, "records may be requests alone; needs model.served")

    @validator(mode="after")
    def _answer_is_named(self) -> Self:
        if self.prompt_column and not (self.answer_column or self.unanswered):
            raise ValueError("corpus.prompt_column is set without corpus.answer_column; set both")
        return self


class Sample(Section):
    seed: NonNegativeInt = param(0, "shuffles and splits the records")
    test_share: float = param(0.1, "share of requests held out, unless there is a test file", gt=0, le=0.5)
    validation_share: float = param(0.0, "share of requests held out for tuning", ge=0, le=0.4)
    finetune_records: PositiveInt | None = param(None, "how many training records fine-tuning sees; null for all")
    shard_megabytes: float = param(32, "how much text one worker holds at a time", gt=0, le=256)
