"""The params that say how the logs are read and split."""

from typing import Literal, Self

from pydantic import model_validator as validator
from pydantic.types import NonNegativeInt, PositiveInt

from vocabx.config.sections.base import Section, Share, param


class Corpus(Section):
    path: str = param("data/intents", "the logs: a file, a glob, or a folder, in which `test` is held out")
    prompt_column: str | None = param(None, "for records of no known form: the request's key, dotted path or JMESPath")
    messages_column: str | None = param(None, "or that of the chat, which may hold the answer too")
    answer_column: str | None = param(None, "and the answer's")
    system_column: str | None = param(None, "the one that holds a system prompt, unless it is called system")
    tools_column: str | None = param(None, "the one that holds the tools' definitions, unless it is called tools")
    user_column: str | None = param(None, "the one with a user's id, unless it has a usual name such as user_id")
    temperature: float | None = param(None, "that you serve at; null for what the logs record, or else 0", ge=0, le=5)
    count_users: bool = param(True, "select.min_records counts users; if false, one user's text may become tokens")
    verbatim: Literal["neither", "prompt", "answer", "both"] = param(
        "neither", "which side is the model's very text, though it looks like a message or an API's body"
    )
    null_cells: Literal["missing", "text"] | None = param(
        None, "what NULL, NaN or the like means as a table's request or answer; null stops there"
    )
    label: Literal["verdict", "class"] | None = param(
        None, "whether a label of 0 or no rejects its answer or names a class; null stops there"
    )
    skip_share: Share = param(0.0, "share of the records that may be broken, and skipped")
    turns: Literal["all", "last"] = param("all", "which of a chat's assistant turns are answers")
    part_separator: str | None = param(None, "what your server joins a message's text parts with; null as vLLM does")
    unanswered: bool = param(False, "records may be requests alone; needs model.served")

    @property
    def side_columns(self) -> list[str]:
        """Those that are set, the answer's last."""
        return [column for column in (self.messages_column, self.prompt_column, self.answer_column) if column]

    @validator(mode="after")
    def _columns_agree(self) -> Self:
        if self.prompt_column and self.messages_column:
            raise ValueError("corpus.prompt_column and corpus.messages_column both name the request; set one")
        if self.prompt_column and not (self.answer_column or self.unanswered):
            raise ValueError(
                "corpus.prompt_column is set without corpus.answer_column; set both, or corpus.messages_column alone"
            )
        if self.user_column and not self.count_users:
            raise ValueError("corpus.user_column is set, but corpus.count_users is false; drop one of the two")
        return self


class Sample(Section):
    seed: NonNegativeInt = param(0, "shuffles and splits the records")
    test_share: float = param(0.1, "share of requests held out, unless there is a test file", gt=0, le=0.5)
    validation_share: float = param(0.0, "share of requests held out for tuning", ge=0, le=0.4)
    finetune_records: PositiveInt | None = param(None, "how many training records fine-tuning sees; null for all")
    shard_megabytes: float = param(32, "how much text one worker holds at a time", gt=0, le=256)
