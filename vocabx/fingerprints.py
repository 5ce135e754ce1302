"""Describe, in small files that stages can depend on, the inputs that DVC cannot watch by path.

They are the library's code, which may be in site-packages, the base model, which may be on the hub, and the machine.
"""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from vocabx.files import write_json
from vocabx.hub import DESCRIPTION_FILES, WEIGHT_FILES, model_folder
from vocabx.serving.hardware import describe_hardware

PACKAGE = Path(__file__).parent
# For each fingerprint: the code that it covers, and the libraries whose version can change its results.
CODE = {
    "corpus": (["corpus/*.py", "params.py", "files.py"], []),
    "vocabulary": (["vocabulary/**/*.py", "steps.py"], ["tokenizers", "scikit-learn"]),
    "model": (["model/*.py", "vocabulary/base.py", "vocabulary/origins.py"], ["tokenizers", "torch", "transformers"]),
    "serving": (["serving/**/*.py"], ["sacrebleu"]),
}


def write_fingerprints(model: str, folder: Path) -> None:
    for name, (patterns, libraries) in CODE.items():
        files = sorted(path for pattern in patterns for path in PACKAGE.glob(pattern))
        write_json(folder / f"{name}.json", {"code": _digest(files)} | {lib: version(lib) for lib in libraries})
    base = model_folder(model)
    write_json(folder / "tokenizer.json", _digest(base / name for name in DESCRIPTION_FILES if (base / name).is_file()))
    if Path(model).expanduser().is_dir():
        weights = _digest(sorted(path for pattern in WEIGHT_FILES for path in base.glob(pattern)))
    else:
        weights = base.name  # the hub's commit, so that nothing is downloaded before a stage needs it
    write_json(folder / "weights.json", weights)
    write_json(folder / "hardware.json", describe_hardware())


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
