"""The result of building a vocabulary."""

from dataclasses import dataclass, field, replace
from typing import Self

from vocabx.config.format import FORMAT


@dataclass(frozen=True)
class Prediction:
    """Held-out records under the new tokenizer and under the base. Cuts are percentages; tokens are per request."""

    predicted_cost_cut: float
    token_cut: float
    prompt_tokens: float
    base_prompt_tokens: float
    answer_tokens: float
    base_answer_tokens: float
    vocab_size: int
    base_vocab_size: int
    new_tokens: int
    requests: int


@dataclass(frozen=True)
class VocabularyReport(Prediction):
    """vocabulary.json."""

    head_share: float
    candidates: int
    gains: str
    decisions: list[str]
    envelope: list[str]
    skipped_records: int = 0
    points: dict[str, dict[str, float]] = field(default_factory=dict)  # of the predicted cut, by where they come from
    format: int = FORMAT

    def without_log_text(self) -> Self:
        """For a file that git gets."""
        return replace(self, decisions=[], envelope=[])


@dataclass(frozen=True)
class Outlook:
    """What a project that `vocabx init` makes is predicted to give."""

    cut: float
    new_tokens: int
    distills: bool
