"""What the folders that belong to one model share: a versioned record, and digests of that model."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError

from vocabx.common.errors import VocabxError
from vocabx.common.files import digest_of, read_json, write_json
from vocabx.common.hub import WEIGHT_FILES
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


def identity_of(model: Path) -> dict[str, str]:
    return {
        "vocabulary": digest_of([model / "tokenizer.json"]),
        "weights": digest_of(sorted(model.glob(WEIGHT_FILES[0]))),
    }


@contextmanager
def reading_weights(folder: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, FileNotFoundError, ValueError, RuntimeError) as error:  # the last, for a wrong shape
        cause = str(error).splitlines()[0].rstrip(":")
        raise VocabxError(f"{folder} cannot be loaded ({cause}); restore it with `dvc checkout`") from None
