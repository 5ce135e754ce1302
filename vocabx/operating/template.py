"""The files that make a project, and how a project from an earlier vocabx gets the ones that it lacks."""

import shutil
from pathlib import Path
from typing import Any

from vocabx.common.files import replacing, write_text
from vocabx.config.layout import Layout
from vocabx.config.settings import SECTIONS, editing, flattened, load_params, read_yaml, save_settings
from vocabx.stages.preflight import has_stage

PACKAGE = Path(__file__).parents[1]
# A wheel holds a copy; see hatch_build.py.
TEMPLATE = PACKAGE / "project" if (PACKAGE / "project").is_dir() else PACKAGE.parent
COPIED = "dvc.yaml", ".gitignore", "models/README.md", "stages/**/*.py", "stages/*/dvc.yaml", "flows/*.py"
CACHING = ("draft", "bytes")  # the optional pipelines whose outputs DVC caches


def template_files() -> list[Path]:
    return [path.relative_to(TEMPLATE) for pattern in COPIED for path in sorted(TEMPLATE.glob(pattern))]


def add_missing(layout: Layout, *, stages: bool) -> None:
    """Add files and, with `stages`, those of dvc.yaml and their dependencies. What is there stays."""
    root, template = layout.params.parent, Layout(TEMPLATE)
    for name in template_files():
        if not (root / name).exists():
            with replacing(root / name) as temporary:
                shutil.copyfile(TEMPLATE / name, temporary)
    ignored, wanted = ((folder / ".gitignore").read_text(encoding="utf-8") for folder in (root, TEMPLATE))
    if lines := [line for line in wanted.splitlines() if line.startswith("/data/") and line not in ignored.split()]:
        write_text(root / ".gitignore", "\n".join((*ignored.splitlines(), *lines, "")))
    with editing(layout.pipeline) as own:
        for name, stage in read_yaml(template.pipeline)["stages"].items() if stages else ():
            _add_inputs(own["stages"].setdefault(name, stage), stage)


def add_watched_params(layout: Layout) -> None:
    """DVC refuses a stage that watches a missing param, so write each such one out at its format's default."""
    files = layout.pipeline, *layout.pipeline.parent.glob("stages/*/dvc.yaml")
    stages = (own.get("do", own) for file in files for own in read_yaml(file, "safe").get("stages", {}).values())
    watched = {name for stage in stages for name in stage.get("params", ()) if isinstance(name, str)}
    if has_stage(layout, "teach"):  # dvc.yaml names these inside ${...}, and the frontier sets the last
        watched |= {"finetune.objective", "model.served", "distill", "select.risk_weight"}
    own, missing = read_yaml(layout.params, "safe"), {}
    for name, value in flattened(load_params(layout.params), *SECTIONS).items():
        section, key = name.split(".")
        if (name in watched and key not in own.get(section, {})) or (section in watched and section not in own):
            missing[name] = value
    save_settings(layout.params, missing)


def hide_unused(layout: Layout, wanted: str | None = None) -> None:
    """`dvc pull` and `dvc exp apply` fail on a cached output that was never made, so DVC sees these only once used."""
    root = layout.params.parent
    path = root / ".dvcignore"
    old = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    lines = old.copy()
    for name in CACHING:
        line, folder = f"/stages/{name}/dvc.yaml", root / "stages" / name
        if name == wanted or (folder / "dvc.lock").exists():
            lines = [other for other in lines if other != line]
        elif folder.is_dir() and line not in lines:
            lines.append(line)
    if lines != old:
        write_text(path, "\n".join((*lines, "")))


def _add_inputs(own: Any, stage: Any) -> None:
    if "foreach" in stage:
        for side, values in stage["foreach"].items():
            own["foreach"][side] = {**values, **own["foreach"].get(side, {})}
        own, stage = own["do"], stage["do"]
    for key in ("deps", "params", *["outs"] * bool(stage.get("always_changed"))):
        if missing := [entry for entry in stage.get(key, ()) if entry not in own.get(key, ())]:
            own.setdefault(key, []).extend(missing)
