"""The file in which the user says which of two differing answers is right, where the gate cannot tell."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from vocabx.common.errors import VocabxError
from vocabx.common.files import write_text
from vocabx.evaluation.results import Answered

HOW_TO_LABEL = 'set "right" to "a", "b", "both" or "neither"'


def _as_typed(choice: Any) -> Any:
    return choice.strip().lower() if isinstance(choice, str) else choice or ""


class Pair(BaseModel):
    """A line of the file. The answers are in alphabetical order, so that nothing tells whose each is."""

    model_config = ConfigDict(extra="allow")  # the user's notes stay

    right: Annotated[Literal["", "a", "b", "both", "neither"], BeforeValidator(_as_typed)] = ""
    request: str
    a: str
    b: str
    request_id: str

    @property
    def key(self) -> tuple[str, str, str]:
        return self.request_id, self.a, self.b


def labelled_changes(file: Path, answers: Sequence[Answered]) -> dict[int, float]:
    """The true change in points, by index, wherever both answers have a label. It may be from an earlier candidate."""
    is_right = {}
    for pair in _read(file):
        if pair.right:
            is_right[pair.request_id, pair.a] = pair.right in ("a", "both")
            is_right[pair.request_id, pair.b] = pair.right in ("b", "both")
    changes = {}
    for index, answer in enumerate(answers):
        adapted = is_right.get((answer.request_id, answer.adapted))
        control = is_right.get((answer.request_id, answer.control))
        if adapted is not None and control is not None:
            changes[index] = 100.0 * (adapted - control)
    return changes


def ask_for_labels(file: Path, answers: Sequence[Answered]) -> int:
    """List the answers that differ and have no label, and keep every label there is. Gives how many were listed."""
    known = labelled_changes(file, answers)
    wanted = {}
    for index, answer in enumerate(answers):
        if answer.estimated_change is not None and index not in known:
            first, second = sorted((answer.adapted, answer.control))
            pair = Pair(request=answer.request, a=first, b=second, request_id=answer.request_id)
            wanted[pair.key] = pair
    labelled = [pair for pair in _read(file) if pair.right]
    write_text(file, "".join(pair.model_dump_json() + "\n" for pair in [*wanted.values(), *labelled]))
    return len(wanted)


def _read(file: Path) -> list[Pair]:
    if not file.is_file():
        return []
    try:
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeError:
        raise VocabxError(f"{file} is not UTF-8; save it as that") from None
    pairs = []
    for number, line in enumerate(lines, start=1):
        try:
            pairs += [Pair.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            fault = error.errors()[0]
            place = "".join(f"{part}: " for part in fault["loc"])
            raise VocabxError(f"{file}, line {number}: {place}{fault['msg']}; only {HOW_TO_LABEL}") from None
    return pairs
