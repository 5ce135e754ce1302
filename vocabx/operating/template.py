"""The files that make a project."""

from pathlib import Path

from vocabx.common.files import write_text
from vocabx.config.layout import Layout

PACKAGE = Path(__file__).parents[1]
# A wheel holds a copy; see hatch_build.py.
TEMPLATE = PACKAGE / "project" if (PACKAGE / "project").is_dir() else PACKAGE.parent
COPIED = "dvc.yaml", ".gitignore", "models/README.md", "stages/**/*.py", "stages/*/dvc.yaml", "flows/*.py"
CACHING = ("draft", "bytes")  # the optional pipelines whose outputs DVC caches


def template_files() -> list[Path]:
    return [path.relative_to(TEMPLATE) for pattern in COPIED for path in sorted(TEMPLATE.glob(pattern))]


def hide_unused(layout: Layout, wanted: str | None = None) -> None:
    """`dvc pull` and `dvc exp apply` fail on a cached output that was never made, so DVC sees these only once used."""
    root = layout.params.parent
    ignore_file = root / ".dvcignore"
    old_lines = ignore_file.read_text(encoding="utf-8").splitlines() if ignore_file.exists() else []
    lines = old_lines.copy()
    for name in CACHING:
        pattern = f"/stages/{name}/dvc.yaml"
        folder = root / "stages" / name
        if name == wanted or (folder / "dvc.lock").exists():
            lines = [line for line in lines if line != pattern]
        elif folder.is_dir() and pattern not in lines:
            lines.append(pattern)
    if lines != old_lines:
        write_text(ignore_file, "\n".join((*lines, "")))
