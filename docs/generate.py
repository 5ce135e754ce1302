"""`make docs`: write the reference, and the comments of the demo's params.yaml, from the params and the commands."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from pydantic import BaseModel

from vocabx.cli import app
from vocabx.common.files import write_text
from vocabx.config.params import FROM_LABELS, Params
from vocabx.config.settings import SECTIONS, flattened, load_params, write_params
from vocabx.stages.watched import WATCHED, watched_keys

ROOT = Path(__file__).parents[1]
NOTICE = "<!-- Written by `make docs`. Change the source instead. -->"
DEMO = "The demo's settings. docs/reference/params.md has every key, with its default."
BOUNDS = {
    "minimum": "≥",
    "exclusiveMinimum": ">",
    "maximum": "≤",
    "exclusiveMaximum": "<",
    "multipleOf": "a multiple of",
}
KINDS = {"string": "text", "integer": "whole number", "boolean": "`true` or `false`", "array": "list", "null": "`null`"}


def row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def allowed(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return ", or ".join(map(allowed, schema["anyOf"]))
    if "enum" in schema.get("items", {}):
        return f"list of {allowed(schema['items'])}"
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{value}`" for value in schema.get("enum") or [schema["const"]])
    bounds = [f"{sign} {schema[key]:,.10g}" for key, sign in BOUNDS.items() if key in schema]
    return " ".join([KINDS.get(schema["type"], schema["type"]), ", ".join(bounds)]).strip()


def watchers(key: str) -> list[str]:
    return [stage for stage in WATCHED if key in watched_keys(stage)]


def params_page() -> Iterator[str]:
    from_labels = ", ".join(f"`{key}: {value}`" for key, value in FROM_LABELS.items())
    yield from (NOTICE, "# Params", "")
    yield "A key that `params.yaml` lacks has the default below. Set any key in that file, with `--set KEY=VALUE`, or"
    yield "with `dvc exp run -S ++KEY=VALUE`; a key that stands in the file needs no `++`. A change reruns the stages"
    yield "that watch it, and those that use their output. `data/fingerprints/STAGE.json` has the values that a stage"
    yield from ("was given.", "")
    yield "`build`, `compare` and a new project that learns from labels have no teacher, and start from"
    yield f"{from_labels}."
    for name, defaults in SECTIONS.items():
        section: BaseModel = Params.model_fields[name].default
        yield from ("", f"## {name}", "", f"{Params.model_fields[name].description}.", "")
        yield from (row("Key", "Default", "Values", "Meaning", "Watched by"), row(*["---"] * 5))
        for key, schema in section.model_json_schema()["properties"].items():
            default = json.dumps(defaults[key]).strip('"')
            stages = ", ".join(watchers(f"{name}.{key}"))
            yield row(f"`{name}.{key}`", f"`{default}`", allowed(schema), schema["description"], stages)


def commands_page() -> Iterator[str]:
    yield from (NOTICE, "# Commands")
    group: Any = typer.main.get_command(app)
    for name, command in group.commands.items():
        context = command.context_class(command, info_name=f"vocabx {name}")
        usage = " ".join(command.collect_usage_pieces(context))
        yield from ("", f"## {name}", "", f"`vocabx {name} {usage}`", "", command.help)
        records = list(filter(None, (parameter.get_help_record(context) for parameter in command.params)))
        if records:
            yield from ("", row("Argument", "Meaning"), row("---", "---"))
            yield from (row(f"`{argument}`", meaning) for argument, meaning in records)


def generate(root: Path) -> list[Path]:
    """Write under `root`, and give the files."""
    files = [root / name for name in ("params.yaml", "docs/reference/params.md", "docs/reference/commands.md")]
    write_params(files[0], DEMO, flattened(load_params(ROOT / "params.yaml"), *SECTIONS))
    for file, page in zip(files[1:], (params_page(), commands_page()), strict=True):
        write_text(file, "\n".join((*page, "")))
    return files


if __name__ == "__main__":
    generate(ROOT)
