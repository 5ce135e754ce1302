"""Catch, before any work starts, the faults that params alone do not show."""

from pathlib import Path

from vocabx.corpus.logs import log_files, read_log
from vocabx.params import Params
from vocabx.vocabulary.base import Base


def check(params: Params) -> Base:
    train_files, _ = log_files(Path(params.corpus.path).expanduser())
    base = Base(params.model.name)
    base.free_entries(params.select.new_tokens)
    if first := next(read_log(train_files[0]), None):
        base.chat.prompt(first.context)
    return base
