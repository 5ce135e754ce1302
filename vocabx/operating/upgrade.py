"""Bring a project from an earlier vocabx up to today's params and template, and keep what its user has written."""

import hashlib
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from vocabx.common.files import write_text
from vocabx.common.git import git
from vocabx.config.layout import Layout
from vocabx.config.params import FORMAT
from vocabx.config.settings import (
    ALWAYS_SHOWN,
    SECTIONS,
    editing,
    flattened,
    load_params,
    read_yaml,
    save_settings,
    written_settings,
)
from vocabx.operating.merge import merge
from vocabx.operating.template import TEMPLATE, hide_unused, template_files
from vocabx.stages.pipeline_format import is_current

FORMER_TEMPLATE = Path(__file__).with_name("former_template.yaml")
PIPELINE = "dvc.yaml"
GITIGNORE = ".gitignore"


def upgrade(layout: Layout) -> None:
    """Print what it changes. Either half may be old alone, since git can bring back one file."""
    load_params(layout.params)  # so that nothing is written to a project that cannot be read
    has_old_params = read_yaml(layout.params, "safe").get("format") != FORMAT
    has_old_files = not is_current(layout)
    if has_old_params or has_old_files:
        backup = _back_up(layout)
        save_settings(layout.params, {})
        for note in _upgrade_files(layout) if has_old_files else ():
            print(note)
        print(f"Upgraded this project to format {FORMAT}. Review and commit it; the old YAML files are in {backup}.")
        sys.stdout.flush()  # before DVC, which writes to the same stream
    _write_keys_for_dvc(layout)


def _back_up(layout: Layout) -> Path:
    """They may hold edits that git does not. The first copy stays, since an upgrade can be cut short."""
    root = layout.params.parent
    backup = layout.locks / f"before-format-{FORMAT}"
    for file in (layout.params, layout.pipeline, *root.glob(f"stages/*/{PIPELINE}")):
        copy = backup / file.relative_to(root)
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    return backup


def _upgrade_files(layout: Layout) -> list[str]:
    root = layout.params.parent
    former = read_yaml(FORMER_TEMPLATE, "safe")
    current = {path.as_posix() for path in template_files()}
    added = sorted(name for name in current if not (root / name).exists())
    for name in added:
        write_text(root / name, _text(TEMPLATE / name))
    _add_to_git(root, added)
    hide_unused(layout)

    notes = [f"added {name}" for name in added]
    names = {*current, *former["files"], *former["pipelines"]} - {*added, GITIGNORE, PIPELINE}
    notes += _upgrade_gitignore(root)
    # The main pipeline is last, since its format says that all is done.
    for name in (*sorted(names), PIPELINE):
        if not (root / name).exists():
            continue
        if name.endswith(PIPELINE):
            notes += _upgrade_pipeline(root, name, former["pipelines"].get(name, []))
        else:
            notes += _upgrade_copy(root, name, former["files"].get(name, []))
    return notes


def _upgrade_pipeline(root: Path, name: str, formers: list[Any]) -> list[str]:
    template = read_yaml(TEMPLATE / name, "safe") if (TEMPLATE / name).exists() else {"stages": {}}
    before = read_yaml(root / name, "safe")
    if not isinstance(before, dict):
        return [f"left {name}, which holds no pipeline"]
    with editing(root / name) as pipeline:
        conflicts = merge(pipeline, formers, template)
    old_stages = before.get("stages") or {}
    new_stages = pipeline["stages"]
    return [
        *([f"updated {name}"] if pipeline != before else []),
        *(f"{name}: added the stage {stage}" for stage in new_stages if stage not in old_stages),
        *(f"{name}: removed the stage {stage}" for stage in old_stages if stage not in new_stages),
        *(f"{name}: kept your {place}; compare it with {TEMPLATE / name}" for place in conflicts),
    ]


def _upgrade_copy(root: Path, name: str, former_digests: list[str]) -> list[str]:
    """A file that is replaced whole, unless the user has edited it."""
    file = root / name
    source = TEMPLATE / name
    is_edited = _digest(file) not in former_digests
    if not source.exists():
        if is_edited:
            return [f"kept your {name}, which vocabx no longer uses"]
        file.unlink()
        return [f"removed {name}"]
    if _digest(file) == _digest(source):
        return []
    if is_edited:
        has_changed = _digest(source) not in former_digests
        return [f"kept your {name}; compare it with {source}"] if has_changed else []
    write_text(file, _text(source))
    return [f"updated {name}"]


def _upgrade_gitignore(root: Path) -> list[str]:
    lines = _text(root / GITIGNORE).splitlines()
    patterns = [line for line in _text(TEMPLATE / GITIGNORE).splitlines() if line and not line.startswith("#")]
    missing = [pattern for pattern in patterns if pattern not in lines]
    if not missing:
        return []
    write_text(root / GITIGNORE, "\n".join((*lines, *missing, "")))
    return [f"{GITIGNORE}: added {', '.join(missing)}"]


def _add_to_git(root: Path, names: list[str]) -> None:
    """An experiment in a copy of the project sees only the files that git knows. DVC reports a missing repository."""
    if names:
        git(root, "add", "--", *names, check=False)


def _write_keys_for_dvc(layout: Layout) -> None:
    """A key must stand in params.yaml for dvc.yaml to name it, as `${finetune.objective}`, or a sweep to set it."""
    named = {*ALWAYS_SHOWN, *re.findall(r"\$\{(\w+\.\w+)\}", _text(layout.pipeline))}
    missing = named - written_settings(layout.params).keys()
    values = flattened(load_params(layout.params), *SECTIONS)
    save_settings(layout.params, {key: value for key, value in values.items() if key in missing})


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig")


def _digest(file: Path) -> str:
    """The same whichever line ends git has checked out."""
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]
