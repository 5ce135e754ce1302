"""Read, check and change params, from params.yaml or from KEY=VALUE settings."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, CommentedMap, SafeRepresenter, YAMLError

from vocabx.common.errors import VocabxError
from vocabx.common.files import replacing
from vocabx.config.migrate import migrate, successor_of
from vocabx.config.params import FORMAT, Params
from vocabx.config.sections.serving import SECRET_IN_PARAMS

SECTIONS = Params().model_dump(exclude={"format"})
DEFAULTS = {f"{section}.{key}": value for section, values in SECTIONS.items() for key, value in values.items()}
KEYS = list(DEFAULTS)

MAX_SHOWN = 25  # keys in a new params.yaml, unless its user sets more
# dvc.yaml and `dvc exp run -S`, which the frontier runs, can name only keys that stand in the file.
ALWAYS_SHOWN = (
    "corpus.path",
    "model.name",
    "finetune.objective",
    "select.new_tokens",
    "select.risk_weight",
    "serve.split",
)
# What users choose most, which is shown as far as there is room.
OFTEN_CHOSEN = (
    "model.served",
    "serve.engine",
    "serve.concurrency",
    "promote.tolerance",
    "finetune.mode",
    "select.min_records",
    "distill.records",
    "distill.epochs",
)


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
    """What `path` holds, changed by `settings`. An earlier format is migrated in memory, as git may bring one back."""
    content = read_yaml(path, "safe")
    _require_sections(content, path)
    _migrate(content)
    _set(content, settings or {})
    return _validated(content, source="" if settings else f"{path}: ")


def changed(params: Params, settings: Mapping[str, Any]) -> Params:
    content = params.model_dump()
    _set(content, settings)
    return _validated(content, source="")


def flattened(params: Params, *sections: str) -> dict[str, Any]:
    return {f"{name}.{key}": value for name in sections for key, value in getattr(params, name).model_dump().items()}


def written_settings(path: Path) -> dict[str, Any]:
    """The keys that stand in the file."""
    return _by_dotted_key(read_yaml(path, "safe"))


def write_params(path: Path, heading: str, settings: Mapping[str, Any]) -> None:
    """A new params.yaml, with the settings that differ from the defaults and the few keys that users choose."""
    params = make_params(settings)
    values = flattened(params, *SECTIONS)
    shown = {*ALWAYS_SHOWN, *(key for key in KEYS if values[key] != DEFAULTS[key])}
    for key in OFTEN_CHOSEN:
        has_room = len(shown) + 1 < MAX_SHOWN  # `format` is a key too
        if has_room and (params.distills or not key.startswith("distill.")):
            shown.add(key)

    content = CommentedMap()
    content.yaml_set_start_comment(heading)
    content["format"] = FORMAT
    content.yaml_add_eol_comment(Params.model_fields["format"].description, "format", column=0)
    for name in sorted(shown, key=KEYS.index):
        section, key = name.split(".")
        keys = _section_of(content, section)
        keys[key] = values[name]
        _describe(keys, section, key)
    _write_yaml(path, content)


def save_settings(path: Path, settings: Mapping[str, Any]) -> None:
    """Write valid `settings` into `path`, keeping its comments. If that migrates it, print what differs."""
    load_params(path, settings)
    with editing(path) as content:
        # First, or a new setting could later pass for a default of the old format.
        notes = _migrate(content)
        _set(content, settings)
    for note in notes:
        print(f"{path.name}: {note}", flush=True)


@contextmanager
def editing(path: Path) -> Iterator[Any]:
    """A YAML file's content, which is written back with its comments if the block changes it."""
    content = read_yaml(path)
    before = deepcopy(content)
    yield content
    if content != before:
        _write_yaml(path, content)


def read_yaml(path: Path, kind: str = "rt") -> Any:
    if not path.is_file():
        raise VocabxError(f"there is no {path} here; run this in the top folder of a vocabx project")
    try:
        return YAML(typ=kind).load(path)
    except YAMLError as error:
        raise VocabxError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None


def _write_yaml(path: Path, content: Any) -> None:
    yaml = YAML()
    yaml.width = 4096
    yaml.default_flow_style = None
    yaml.indent(sequence=4, offset=2)
    yaml.representer.add_representer(type(None), SafeRepresenter.represent_none)
    with replacing(path) as temporary:
        yaml.dump(content, temporary)


def _require_sections(content: Any, path: Path) -> None:
    if not isinstance(content, dict) or not all(isinstance(content.get(name), dict | None) for name in SECTIONS):
        raise VocabxError(f"{path} must hold sections of keys, such as 'select:' with 'new_tokens: 500' under it")


def _by_dotted_key(content: Any) -> dict[str, Any]:
    sections = {section: keys for section, keys in content.items() if isinstance(keys, dict)}
    return {f"{section}.{key}": value for section, keys in sections.items() for key, value in keys.items()}


def _migrate(content: Any) -> list[str]:
    """Bring a file's content to today's format. One of an unknown format is left for the schema to refuse."""
    version = content.get("format", 1)
    if type(version) is not int or not 1 <= version < FORMAT:
        return []
    written = _by_dotted_key(content)
    migration = migrate(version, written, DEFAULTS)
    # An unknown key is among the settings only if it is written, and so is left for the schema too.
    _set(content, {key: value for key, value in migration.settings.items() if (key, value) not in written.items()})
    for name in migration.removed:
        section, key = name.split(".")
        del content[section][key]
        if not content[section]:
            del content[section]
    content["format"] = FORMAT
    return migration.notes


def _set(content: Any, settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        if name not in DEFAULTS:
            raise VocabxError(_unknown(name))
        section, key = name.split(".")
        keys = _section_of(content, section)
        if isinstance(keys, CommentedMap) and key not in keys and not keys.fa.flow_style():
            # At the top, since the lines that follow a section are stored with its last key.
            keys.insert(0, key, value)
            _describe(keys, section, key)
        else:
            keys[key] = value


def _section_of(content: Any, section: str) -> Any:
    """The section's keys. It is added if the content lacks it, or has its heading alone."""
    if content.get(section):
        return content[section]
    if not isinstance(content, CommentedMap):
        content[section] = {}
        return content[section]
    if section not in content and not content.fa.flow_style():
        content.yaml_set_comment_before_after_key(section, before="\n")
    content[section] = CommentedMap()
    if content.fa.flow_style():
        content[section].fa.set_flow_style()
    else:
        content[section].fa.set_block_style()
    return content[section]


def _describe(keys: CommentedMap, section: str, key: str) -> None:
    fields = type(Params.model_fields[section].default).model_fields
    keys.yaml_add_eol_comment(fields[key].description, key, column=0)


def _unknown(name: str) -> str:
    successor = successor_of(name)
    if successor:
        return successor
    close = difflib.get_close_matches(name, KEYS, n=1, cutoff=0.5)
    return f"unknown key {name}; " + (f"did you mean {close[0]}?" if close else "see docs/reference/params.md")


def _validated(content: Any, source: str) -> Params:
    # A section whose last key was deleted reads as null.
    filled = {name: keys for name, keys in content.items() if keys is not None or name not in SECTIONS}
    try:
        return Params.model_validate(filled)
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
