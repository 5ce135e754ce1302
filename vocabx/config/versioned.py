"""A JSON file of vocabx's own, which carries the version of its format."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from vocabx.common.errors import VocabxError
from vocabx.common.files import read_json, write_json
from vocabx.config.layout import FORMAT


class Versioned(BaseModel):
    format: int

    @classmethod
    def read(cls, file: Path) -> Self:
        content = read_json(file)
        if isinstance(content, dict) and content.get("format", FORMAT) != FORMAT:
            raise VocabxError(f"{file} has a format that this vocabx does not know; upgrade vocabx")
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            fault = error.errors()[0]
            place = "".join(f"{part}: " for part in fault["loc"])
            raise VocabxError(f"{file} is damaged ({place}{fault['msg']}); restore it") from None

    def write(self, file: Path) -> None:
        write_json(file, self.model_dump())
