"""The params of the optional studies."""

from pydantic.types import PositiveInt

from vocabx.config.sections.base import Section, param
from vocabx.config.sections.vocabulary import MAX_NEW_TOKENS


class Inits(Section):
    corpus: str | None = param(None, "what to compare the initialisers on; null for corpus.path")
    new_tokens: int = param(300, "cap on the new entries of its vocabulary", ge=1, le=MAX_NEW_TOKENS)
    train_bytes: PositiveInt = param(60_000, "text that the new rows then train on")
    scored_bytes: PositiveInt = param(40_000, "validation text that bits per byte are taken on")


class Evaluate(Section):
    scored_bytes: PositiveInt = param(200_000, "text of serve.split that bits per byte are taken on")
    all_splits: bool = param(False, "also sum each text's chance over its splits, which takes as long as writing it")
    choices: str | None = param(None, "a file of multiple-choice questions, such as SIB-200's or Belebele's")
    questions: PositiveInt = param(1000, "most of them to ask, drawn at random")
    varied_requests: PositiveInt = param(100, "`vocabx run fidelity`: requests of each kind that the logs lack")
