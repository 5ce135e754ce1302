"""vocabx's own JSON files, as typed models."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, ValidationError

from vocabx.common.errors import VocabxError
from vocabx.common.files import read_json
from vocabx.config.format import FORMAT

Kind = TypeVar("Kind")
Rounded = Annotated[float, AfterValidator(lambda number: round(number, 2))]
Interval = tuple[Rounded, Rounded]  # of 95%
Omitted = Annotated[Kind | None, Field(exclude_if=lambda value: value is None)]  # from the file, if it is None


class Versioned(BaseModel):
    format: int = FORMAT


def read_stored(kind: type[Kind], file: Path) -> Kind:
    content = read_json(file)
    if isinstance(content, dict) and content.get("format", FORMAT) != FORMAT:
        raise VocabxError(f"{file} has a format that this vocabx does not know; upgrade vocabx")
    try:
        return TypeAdapter(kind).validate_python(content)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"{part}: " for part in fault["loc"])
        raise VocabxError(f"{file} is damaged ({place}{fault['msg']}); restore it") from None
