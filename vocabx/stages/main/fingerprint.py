"""Check the params before any work, and describe in small files the inputs that DVC cannot watch by path.

They are each stage's code, which may be in site-packages; the logs, which may be a glob; the base model, which
may be on the hub; and the machine.
"""

import ast
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from vocabx.common.errors import VocabxError
from vocabx.common.files import digest_of, write_json
from vocabx.common.hardware import describe_hardware
from vocabx.common.hub import DESCRIPTION_FILES, weights_identity
from vocabx.corpus.readers.paths import log_files
from vocabx.corpus.readers.snapshot import digests_of, sizes_of
from vocabx.stages.preflight import check, has_stage, outgrown
from vocabx.stages.project import Project
from vocabx.stages.table import MODULES

PACKAGE = Path(__file__).parents[2]
# These cannot change a result; DVC watches the values of the params itself.
IGNORED = {"vocabx.common.errors", "vocabx.config.layout", "vocabx.config.params", "vocabx.common.progress"}
# The libraries whose version can.
LIBRARIES = {name: name for name in ("accelerate", "peft", "sacrebleu", "tokenizers", "torch", "transformers")}
LIBRARIES["sklearn"] = "scikit-learn"


def run(project: Project) -> None:
    params, folder = project.params, project.layout.fingerprints
    base = check(params).folder
    if outgrown(params, project.layout):
        raise VocabxError("dvc.yaml is older than these params; use `vocabx run` once, which adds what it lacks")
    for stage in MODULES:
        own = _own_metric(params.serve.metric) if stage == "serve-benchmark" else {}
        if stage == "report" and project.layout.load.is_file():  # DVC cannot watch a file that may be missing
            own = {"load": digest_of([project.layout.load])}
        if stage == "patcher":  # an older project's stages/bytes/dvc.yaml does not watch these
            own = {"params": params.bytes.model_dump_json(include={"spelling", "fresh_share"})}
        write_json(folder / f"{stage}.json", code_of(stage) | own)
    if has_stage(project.layout, "teach"):
        write_json(project.layout.untaught, "Stands in for data/distill in dvc.yaml.")
    write_json(project.layout.log_sizes, sizes := sizes_of(log_files(Path(params.corpus.path).expanduser())))
    write_json(folder / "logs.json", logs := digests_of(sizes))
    write_json(folder / "probing.json", params.select.probes)  # one table serves all the methods that probe
    # A fault in the inputs of an optional stage is that stage's to report.
    write_json(folder / "inits-corpus.json", _if_there(params.inits.corpus) if params.inits.corpus else logs)
    write_json(folder / "choices.json", params.evaluate.choices and _if_there(params.evaluate.choices))
    corpora = (params.bytes.corpus, params.bytes.known_corpus, params.bytes.task_corpus)
    new, known, task = (path and _if_there(path) for path in corpora)
    write_json(folder / "byte-corpora.json", [new if params.bytes.corpus else logs, known, task])
    described = (base / name for name in DESCRIPTION_FILES if (base / name).is_file())
    write_json(folder / "tokenizer.json", digest_of(described))
    write_json(folder / "weights.json", weights_identity(params.model.name))
    write_json(folder / "hardware.json", describe_hardware())


def _own_metric(name: str | None) -> dict[str, str]:
    file = name and getattr(sys.modules[name.partition(":")[0]], "__file__", None)  # the preflight has imported it
    return {"metric": digest_of([Path(file)])} if file else {}


def _if_there(path: str) -> dict[str, str] | None:
    try:
        return digests_of(sizes_of(log_files(Path(path).expanduser())))
    except (VocabxError, OSError):
        return None


def code_of(stage: str) -> dict[str, str]:
    """A hash of the modules that the stage imports, however indirectly, and the versions of their libraries."""
    reached, waiting = set(), {MODULES[stage]}
    while waiting:
        reached |= waiting
        imported = {name for module in waiting for name in _imports(module)}
        waiting = {name for name in imported - reached - IGNORED if not name.startswith("vocabx.config.sections")}
    sources = sorted(filter(None, map(_source, reached)))
    templates = [page for source in sources if (page := source.with_suffix(".html")).is_file()]
    libraries = sorted({LIBRARIES[top] for name in reached if (top := name.partition(".")[0]) in LIBRARIES})
    return {"code": digest_of(sources + templates)} | {library: version(library) for library in libraries}


def _source(module: str) -> Path | None:
    top, *parts = module.split(".")
    path = PACKAGE.joinpath(*parts)
    files: Iterable[Path] = (path.with_suffix(".py"), path / "__init__.py") if top == "vocabx" else ()
    return next(filter(Path.is_file, files), None)


@cache
def _imports(module: str) -> list[str]:
    source, names = _source(module), []
    for node in ast.walk(ast.parse(source.read_bytes())) if source else ():
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            # Of these, the ones that are not modules have no source.
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names
