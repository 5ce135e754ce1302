"""The little that vocabx asks of git."""

import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from vocabx.common.errors import VocabxError


def git(folder: Path, *arguments: str, check: bool = True) -> str:
    """What the command prints. Without `check`, that is nothing if it fails or git is missing."""
    if not check and not shutil.which("git"):
        return ""
    run = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, errors="surrogateescape", check=False)
    if check and run.returncode:
        raise VocabxError(f"git {arguments[0]} failed: {run.stderr.strip()}")
    return "" if run.returncode else run.stdout.rstrip("\n")


def literal_rule(path: Path) -> str:
    """The line of an ignore file, git's or DVC's, that matches this relative path alone."""
    escaped = re.sub(r"[\\*?\[\]]", r"\\\g<0>", path.as_posix())
    # A rule can neither hold a line break nor end in a space.
    return "/" + re.sub(r"[\r\n\ud800-\udfff]|\s$", "?", escaped)


def exclude(folder: Path, rules: Iterable[str]) -> None:
    """Have git ignore what these rules match under `folder`. Unlike .gitignore, no checkout undoes it."""
    answer = git(folder, "rev-parse", "--git-path", "info/exclude", "--show-prefix", check=False).splitlines()
    if not answer:
        return
    file = folder / answer[0]
    prefix = literal_rule(Path(answer[1])) if answer[1:] else ""
    present = file.read_text(encoding="utf-8", errors="replace").splitlines() if file.exists() else []
    missing = sorted({prefix + rule for rule in rules} - {*present})
    if missing:
        file.parent.mkdir(exist_ok=True)
        with file.open("a", encoding="utf-8") as lines:
            lines.write("\n".join(("", *missing, "")))
