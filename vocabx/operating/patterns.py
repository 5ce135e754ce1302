"""Move `protect.patterns` out of params.yaml, before DVC copies them into dvc.lock or an experiment."""

import secrets
import sys

from vocabx.common.files import replacing
from vocabx.config.layout import Layout
from vocabx.config.settings import load_params, save_settings
from vocabx.corpus.private_patterns import COMMENT, DEFAULT_FILE, patterns_path, read_patterns, read_text

HEADING = f"{COMMENT}No new token holds part of a match. One name or regular expression a line. Git never gets this."
SALT = f"{COMMENT}So that the lines cannot be guessed from their hash in dvc.lock:"


def move_patterns_out(layout: Layout) -> None:
    """Also names the default file in the params once it exists, so that a clone which lacks it cannot run."""
    options = load_params(layout.params).protect
    path = patterns_path(options, layout.params.parent)
    # A pattern of several lines may be in verbose mode, and would change its meaning on one.
    moved = [pattern for pattern in options.patterns if not {"\r", "\n"} & {*pattern}]
    if not moved and (options.patterns_file or not path.exists()):
        return
    has_file = bool(options.patterns_file) or path.exists()
    text = read_text(path) if has_file else ""
    present = read_patterns(path) if has_file else []
    if SALT not in text:
        text = f"{HEADING}\n{SALT} {secrets.token_hex(16)}\n{text}"
    added = [line for line in map(_as_line, moved) if line not in present]
    with replacing(path) as temporary:
        temporary.touch(mode=0o600)
        temporary.write_text("\n".join((text.rstrip("\n"), *added, "")), encoding="utf-8")
    kept = [pattern for pattern in options.patterns if pattern not in moved]
    name = options.patterns_file or DEFAULT_FILE
    save_settings(layout.params, {"protect.patterns": kept, "protect.patterns_file": name})
    print(f"The private patterns are in {name}, which git does not carry. Edit them there.", file=sys.stderr)


def _as_line(pattern: str) -> str:
    """Empty groups keep the spaces at its ends, and keep it from reading as a comment."""
    if pattern != pattern.strip() or f"{pattern} ".startswith(COMMENT):
        return f"(?:){pattern}(?:)"
    return pattern
