"""Read, check and change params, from params.yaml or from KEY=VALUE settings."""

import difflib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, SafeRepresenter, YAMLError

from vocabx.common.errors import VocabxError
from vocabx.common.files import replacing, write_text
from vocabx.config.params import FORMER_DEFAULTS, Params
from vocabx.config.sections.serving import SECRET_IN_PARAMS

SECTIONS = Params().model_dump(exclude={"format"})
KEYS = [f"{section}.{key}" for section, values in SECTIONS.items() for key in values]
DIVIDER = "\n\n# The rest can wait. Start with sample.finetune_records, finetune.mode and serve.engine."


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    parsed = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals or not value.strip():
            raise VocabxError(f"--set {setting}: write KEY=VALUE, as in select.new_tokens=500")
        try:
            parsed[key.strip()] = YAML(typ="safe").load(value)
        except YAMLError:
            raise VocabxError(f"--set {setting}: the value is not YAML; write a list as [a, b]") from None
    return parsed


def make_params(settings: Mapping[str, Any]) -> Params:
    return changed(Params(), settings)


def load_params(path: Path, settings: Mapping[str, Any] | None = None) -> Params:
    """What `path` holds, changed by `settings`."""
    return _validated(_changed(_read(path), settings or {}), "" if settings else f"{path}: ")


def changed(params: Params, settings: Mapping[str, Any]) -> Params:
    return _validated(_changed(params.model_dump(), settings), "")


def flattened(params: Params, *sections: str) -> dict[str, Any]:
    return {f"{name}.{key}": value for name in sections for key, value in getattr(params, name).model_dump().items()}


def write_params(path: Path, heading: str, settings: Mapping[str, Any]) -> None:
    """A new params.yaml with every key and its description: DVC can set and watch only those that stand there."""
    lines = [f"# {heading}", f"format: {Params().format}  # {Params.model_fields['format'].description}"]
    for name, values in SECTIONS.items():
        section = Params.model_fields[name]
        lines += [*([DIVIDER] if name == "sample" else []), "", f"{name}:  # {section.description}"]
        for key, field in type(section.default).model_fields.items():
            value = values[key] if isinstance(values[key], str) else json.dumps(values[key])
            lines.append(f"  {key}: {value}  # {field.description}")
    write_text(path, "\n".join((*lines, "")))
    save_settings(path, settings)


def save_settings(path: Path, settings: Mapping[str, Any]) -> None:
    """Write valid `settings` into `path`, keeping its comments."""
    load_params(path, settings)
    with editing(path) as content:
        _changed(content, settings)


@contextmanager
def editing(path: Path) -> Iterator[Any]:
    """A YAML file's content, which is written back with its comments if the block changes it."""
    content = read_yaml(path)
    before = deepcopy(content)
    yield content
    if content != before:
        yaml = YAML()
        yaml.width = 4096
        yaml.default_flow_style = None
        yaml.indent(sequence=4, offset=2)
        yaml.representer.add_representer(type(None), SafeRepresenter.represent_none)
        with replacing(path) as temporary:
            yaml.dump(content, temporary)


def read_yaml(path: Path, kind: str = "rt") -> Any:
    if not path.is_file():
        raise VocabxError(f"there is no {path} here; run this in the top folder of a vocabx project")
    try:
        return YAML(typ=kind).load(path)
    except YAMLError as error:
        raise VocabxError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None


def _read(path: Path) -> Any:
    content = read_yaml(path, "safe")
    if not isinstance(content, dict) or not all(isinstance(content.get(name, {}), dict) for name in SECTIONS):
        raise VocabxError(f"{path} must hold sections of keys, such as 'select:' with 'new_tokens: 500' under it")
    version = content.setdefault("format", 1)
    former = FORMER_DEFAULTS.get(version, {}) if isinstance(version, int) else {}
    present = {f"{name}.{key}" for name in SECTIONS for key in content.get(name, {})}
    return _changed(content, {name: value for name, value in former.items() if name not in present})


def _changed(content: Any, settings: Mapping[str, Any]) -> Any:
    for name, value in settings.items():
        if name not in KEYS:
            raise VocabxError(_unknown(name))
        section, key = name.split(".")
        content.setdefault(section, {})[key] = value
    return content


def _unknown(name: str) -> str:
    close = difflib.get_close_matches(name, KEYS, n=1, cutoff=0.5)
    return f"unknown key {name}; " + (f"did you mean {close[0]}?" if close else "see docs/reference/params.md")


def _validated(content: Any, source: str) -> Params:
    try:
        return Params.model_validate(content)
    except ValidationError as errors:
        error = errors.errors()[0]
        name = ".".join(map(str, error["loc"][:2]))
        problem = error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            problem = _unknown(name)
        elif problem == SECRET_IN_PARAMS:
            problem = f"{name}: {problem}"
        elif name == "format" and isinstance(error["input"], int):
            problem = f"format {error['input']!r} is not one that this vocabx knows; upgrade vocabx"
        elif len(error["loc"]) > 1 or name == "format":
            problem = f"{name} cannot be {error['input']!r}: {problem[0].lower()}{problem[1:]}"
        raise VocabxError(source + problem) from None
