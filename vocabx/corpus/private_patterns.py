"""Read the patterns that are kept out of git, since they spell the very names that are to be hidden."""

import hashlib
from pathlib import Path

import regex

from vocabx.common.environment import workspace
from vocabx.common.errors import VocabxError
from vocabx.config.sections.protect import Protect

DEFAULT_FILE = "data/private-patterns.txt"
COMMENT = "# "  # with the space, since a pattern such as #\d+ must not be lost
SYNTAX = frozenset(r".^$*+?{}[]\|()")


def patterns_path(options: Protect, root: Path) -> Path:
    return root / Path(options.patterns_file or DEFAULT_FILE).expanduser()


def private_patterns(options: Protect) -> list[str]:
    """Each line also stands for its own text, so that a name such as `Smith (Holdings)` needs no escapes."""
    if options.patterns_file is None:
        return []
    patterns = read_patterns(patterns_path(options, workspace()))
    return patterns + [regex.escape(pattern) for pattern in patterns if not SYNTAX.isdisjoint(pattern)]


def patterns_digest(options: Protect) -> str | None:
    """For the fingerprint of each stage that screens text. It covers the comments, one of which is a random salt."""
    if options.patterns_file is None:
        return None
    return hashlib.sha256(read_text(patterns_path(options, workspace())).encode()).hexdigest()


def read_patterns(path: Path) -> list[str]:
    patterns = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        pattern = line.strip()
        if not pattern or f"{pattern} ".startswith(COMMENT):
            continue
        try:
            regex.compile(pattern)
        except regex.error as error:
            raise VocabxError(
                f"{path}, line {number} is not a regular expression ({error}); put a backslash before that character"
            ) from None
        patterns.append(pattern)
    return patterns


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise VocabxError(
            f"there is no {path}, which protect.patterns_file names. Git does not carry it, so copy it here; "
            "without it, new tokens could hold what it hides"
        ) from None
    except UnicodeDecodeError:
        raise VocabxError(f"{path} is not UTF-8; save it as that") from None
