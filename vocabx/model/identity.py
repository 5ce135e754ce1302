"""What the folders that belong to one model share: digests of that model, and a plain error if they are damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

from vocabx.common.errors import VocabxError
from vocabx.common.files import digest_of
from vocabx.common.hub import WEIGHT_FILES


def identity_of(model: Path) -> dict[str, str]:
    weights = sorted(model.glob(WEIGHT_FILES[0]))
    return {"vocabulary": digest_of([model / "tokenizer.json"]), "weights": digest_of(weights)}


@contextmanager
def reading_weights(folder: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, FileNotFoundError, ValueError, RuntimeError) as error:  # the last, for a wrong shape
        cause = str(error).splitlines()[0].rstrip(":")
        raise VocabxError(f"{folder} cannot be loaded ({cause}); restore it with `dvc checkout`") from None
