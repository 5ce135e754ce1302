"""Write the teacher's answers to the training requests, a shard at a time. Finished shards are skipped.

An answer that the logs or the user's engine already gave is a draft: one pass checks that it is the teacher's own, and
only the others are decoded here.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl

from vocabx.common.files import read_json, write_json
from vocabx.corpus.conversation import Conversation, TeacherCompletion
from vocabx.corpus.splits import Splits, records_of
from vocabx.corpus.taught import write_shard
from vocabx.distill.teacher import Teacher
from vocabx.serving.exchange import Engine, requests_for
from vocabx.tokenizer.codec import Codec

SHARD_REQUESTS = 512  # a kill loses at most one shard of each process, and a GPU decodes one as one batch


class Job(NamedTuple):
    """The records of one shard."""

    split: str
    number: int
    records: pl.DataFrame

    @property
    def conversations(self) -> list[Conversation]:
        return [record.conversation for record in records_of(self.records)]

    def file(self, folder: Path) -> Path:
        return folder / f"{self.split}-{self.number:05}.parquet"

    def drafts_file(self, folder: Path) -> Path:
        return self.file(folder).with_suffix(".drafts")


def jobs_of(splits: Splits, split: str, limit: int | None) -> Iterator[Job]:
    parts = (part for shard in splits.stored_shards(split) for part in shard.iter_slices(SHARD_REQUESTS))
    left = splits.size(split) if limit is None else limit
    for number, part in enumerate(parts):
        if left <= 0:
            return
        yield Job(split, number, part.head(left))
        left -= len(part)


@dataclass(frozen=True)
class Generation:
    folder: Path
    max_tokens: int
    temperature: float
    logs_are_drafts: bool  # the logged answers are said to be the teacher's own

    def needs_drafts(self, job: Job) -> bool:
        if job.file(self.folder).is_file() or job.drafts_file(self.folder).is_file():
            return False
        return any(self._logged_draft(conversation) is None for conversation in job.conversations)

    def write_drafts(self, job: Job, engine: Engine, codec: Codec, concurrency: int) -> None:
        conversations = job.conversations
        drafts = [self._logged_draft(conversation) for conversation in conversations]
        missing = [number for number, draft in enumerate(drafts) if draft is None]
        asked = [conversations[number] for number in missing]
        requests = requests_for(codec, asked, self.max_tokens, self.temperature, self._seed(job))
        for number, reply in zip(missing, engine.answer(requests, concurrency), strict=True):
            drafts[number] = reply.text if reply.ended else None
        write_json(job.drafts_file(self.folder), drafts)

    def write_shard(self, job: Job, teacher: Teacher) -> None:
        if job.file(self.folder).is_file():
            return
        completions = self._completions(job, teacher)
        write_shard(job.records, completions, job.file(self.folder))

    def _completions(self, job: Job, teacher: Teacher) -> list[TeacherCompletion]:
        conversations = job.conversations
        drafts_file = job.drafts_file(self.folder)
        drafts = read_json(drafts_file) if drafts_file.is_file() else map(self._logged_draft, conversations)
        drafted = {
            number: conversations[number]._replace(answer=draft)
            for number, draft in enumerate(drafts)
            if draft is not None
        }
        completions = {}
        for number, scored in zip(drafted, teacher.score(list(drafted.values())), strict=True):
            if scored.is_greedy or self.temperature or not conversations[number].context:
                completions[number] = scored.completion
        missing = [number for number in range(len(conversations)) if number not in completions]
        asked = [conversations[number] for number in missing]
        completions |= zip(
            missing, teacher.answer(asked, self.max_tokens, self.temperature, self._seed(job)), strict=True
        )
        return [completions[number] for number in range(len(conversations))]

    def _logged_draft(self, conversation: Conversation) -> str | None:
        """Plain text has no request to answer, so the teacher follows it as if it had written it."""
        is_draft = not conversation.context or (self.logs_are_drafts and conversation.answer)
        return conversation.answer if is_draft else None

    @staticmethod
    def _seed(job: Job) -> int:
        return job.number * SHARD_REQUESTS
