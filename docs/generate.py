"""`make docs`: write the reference, and the comments of the demo's params.yaml, from the params and the commands."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from pydantic import BaseModel

from vocabx.cli import app
from vocabx.common.files import write_text
from vocabx.config.params import Params
from vocabx.config.settings import SECTIONS, flattened, load_params, read_yaml, write_params

ROOT = Path(__file__).parents[1]
NOTICE = "<!-- Written by `make docs`. Change the source instead. -->"
DEMO = "The demo's settings. docs/reference/params.md has the defaults and limits."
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
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{value}`" for value in schema.get("enum") or [schema["const"]])
    bounds = [f"{sign} {schema[key]:,.10g}" for key, sign in BOUNDS.items() if key in schema]
    return " ".join([KINDS.get(schema["type"], schema["type"]), ", ".join(bounds)]).strip()


def watchers(key: str) -> list[str]:
    files = ROOT / "dvc.yaml", *sorted(ROOT.glob("stages/*/dvc.yaml"))
    stages = {name: own.get("do", own) for file in files for name, own in read_yaml(file, "safe")["stages"].items()}
    return [name for name, own in stages.items() if {key, key.partition(".")[0]} & set(own.get("params", ()))]


def params_page() -> Iterator[str]:
    yield from (NOTICE, "# Params", "")
    yield "Set a param in `params.yaml`, with `--set KEY=VALUE`, or with `dvc exp run -S KEY=VALUE`. A change reruns"
    yield "the stages that watch it, and those that use their output. `build` and `compare` start from these defaults."
    for name, defaults in SECTIONS.items():
        section: BaseModel = Params.model_fields[name].default
        yield from ("", f"## {name}", "", f"{Params.model_fields[name].description}.", "")
        yield from (row("Key", "Default", "Values", "Meaning", "Watched by"), row(*["---"] * 5))
        for key, schema in section.model_json_schema()["properties"].items():
            default, stages = json.dumps(defaults[key]).strip('"'), ", ".join(watchers(f"{name}.{key}"))
            yield row(f"`{name}.{key}`", f"`{default}`", allowed(schema), schema["description"], stages)


def commands_page() -> Iterator[str]:
    yield from (NOTICE, "# Commands")
    group: Any = typer.main.get_command(app)
    for name, command in group.commands.items():
        context = command.context_class(command, info_name=f"vocabx {name}")
        usage = " ".join(command.collect_usage_pieces(context))
        yield from ("", f"## {name}", "", f"`vocabx {name} {usage}`", "", command.help)
        if records := [record for own in command.params if (record := own.get_help_record(context))]:
            yield from ("", row("Argument", "Meaning"), row("---", "---"))
            yield from (row(f"`{argument}`", meaning) for argument, meaning in records)


def generate(root: Path) -> list[Path]:
    """Write under `root`, and give the files."""
    demo, defaults = flattened(load_params(ROOT / "params.yaml"), *SECTIONS), flattened(Params(), *SECTIONS)
    files = [root / name for name in ("params.yaml", "docs/reference/params.md", "docs/reference/commands.md")]
    write_params(files[0], DEMO, {key: value for key, value in demo.items() if value != defaults[key]})
    for file, page in zip(files[1:], (params_page(), commands_page()), strict=True):
        write_text(file, "\n".join((*page, "")))
    return files


if __name__ == "__main__":
    generate(ROOT)
