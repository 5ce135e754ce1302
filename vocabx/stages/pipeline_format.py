"""Whether a project's dvc.yaml is of today's format. Its fingerprint stage says so, under `meta`."""

from vocabx.common.errors import VocabxError
from vocabx.config.layout import Layout
from vocabx.config.params import FORMAT
from vocabx.config.settings import read_yaml

LAST_UNMARKED_FORMAT = 5


def is_current(layout: Layout) -> bool:
    pipeline = read_yaml(layout.pipeline, "safe")
    try:
        meta = pipeline["stages"]["fingerprint"].get("meta")
    except (KeyError, TypeError, AttributeError):
        raise VocabxError(f"{layout.pipeline} has no fingerprint stage; restore it from git") from None
    version = meta.get("format", LAST_UNMARKED_FORMAT) if isinstance(meta, dict) else LAST_UNMARKED_FORMAT
    if version not in range(1, FORMAT + 1):
        raise VocabxError(f"{layout.pipeline} has a format that this vocabx does not know; upgrade vocabx")
    return bool(version == FORMAT)
