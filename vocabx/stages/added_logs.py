"""Keep DVC from deleting a log that was put into data/logs by hand.

`dvc exp apply` and a forced checkout delete every file there that data/logs.dvc does not list, cached or not. So
data/.dvcignore hides the whole folder from DVC but for the logs that it has recorded. Both files are in git, and go
back together, so a log that is newer than an experiment stays where it is.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from vocabx.common.environment import workspace
from vocabx.common.files import replacing, write_text
from vocabx.common.git import git, literal_rule
from vocabx.config.layout import Layout

HEADING = "# Written by vocabx: the logs that DVC has recorded. It leaves any other alone, until a run records it."


def ignore_file(layout: Layout) -> Path:
    return layout.logs.with_name(".dvcignore")


def show_logs_to_dvc(layout: Layout) -> bool:
    """List every log that is there now, for DVC to record next. Returns whether the list changed."""
    if not (layout.logs.is_dir() and layout.logs.with_suffix(".dvc").is_file()):
        return False
    file = ignore_file(layout)
    lines = _lines(file)
    start = lines.index(HEADING) if HEADING in lines else len(lines)
    rules = (HEADING, *_rules(layout.logs, file.parent))
    users_lines = lines[:start] + [line for line in lines[start + 1 :] if not line.lstrip("!").startswith("/logs/")]
    if lines == [*users_lines, *rules]:
        return False
    write_text(file, "\n".join((*users_lines, *rules, "")))
    if HEADING not in lines:
        git(file.parent, "add", file.name, check=False)  # an experiment takes only the files that git knows
    return True


def record_added_logs() -> None:
    """For the first stage, so that plain `dvc repro` and `dvc exp run` record the logs that they read."""
    layout = Layout()
    if workspace() != Path():
        _copy_hidden(Layout(workspace()), layout)
    if show_logs_to_dvc(layout):
        # In a process of its own, since only `operating` imports DVC.
        command = [sys.executable, "-m", "vocabx.operating.recording"]
        if subprocess.run(command, check=False).returncode:
            raise OSError(f"DVC could not record {layout.logs}; its message is above")


def _copy_hidden(project: Layout, experiment: Layout) -> None:
    """DVC gave the experiment's folder only the logs that it sees."""
    listed = set(_lines(ignore_file(project)))
    if HEADING not in listed:
        return
    for log in project.logs.rglob("*"):
        name = log.relative_to(project.logs.parent)
        temporary = any(part.startswith(".") for part in name.parts)
        if log.is_file() and not temporary and f"!{literal_rule(name)}" not in listed:
            with replacing(experiment.logs.parent / name) as copy:
                shutil.copyfile(log, copy)


def _rules(folder: Path, top: Path) -> Iterator[str]:
    yield f"{literal_rule(folder.relative_to(top))}/*"
    for path in sorted(folder.iterdir()):
        if not path.name.startswith("."):
            yield f"!{literal_rule(path.relative_to(top))}"
            if path.is_dir():
                yield from _rules(path, top)


def _lines(file: Path) -> list[str]:
    return file.read_text(encoding="utf-8").splitlines() if file.is_file() else []
