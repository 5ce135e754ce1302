"""Check the params before any work, and describe in small files the inputs that DVC cannot watch by path.

They are each stage's params, most of which are defaults; its code, which may be in site-packages; the logs, which may
be a glob; the base model, which may be on the hub; and the machine.
"""

import ast
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

from vocabx.common.errors import VocabxError
from vocabx.common.files import digest_of, write_json
from vocabx.common.hardware import describe_hardware
from vocabx.common.hub import DESCRIPTION_FILES, weights_identity
from vocabx.config.params import Params
from vocabx.corpus.private_patterns import patterns_digest
from vocabx.corpus.readers.paths import log_files
from vocabx.corpus.readers.snapshot import digests_of, sizes_of
from vocabx.stages.pipeline_format import is_current
from vocabx.stages.preflight import check_project
from vocabx.stages.project import Project
from vocabx.stages.table import MODULES
from vocabx.stages.watched import WATCHED, watched_values

PACKAGE = Path(__file__).parents[2]
# These modules and packages cannot change a result; the values of the params are noted apart.
IGNORED = (
    "vocabx.common.errors",
    "vocabx.common.progress",
    "vocabx.config.layout",
    "vocabx.config.migrate",
    "vocabx.config.params",
    "vocabx.config.sections",
)
# The libraries whose version can, by the name that they are imported under.
LIBRARIES = {name: name for name in ("accelerate", "peft", "sacrebleu", "tokenizers", "torch", "transformers")}
LIBRARIES["sklearn"] = "scikit-learn"


def run(project: Project) -> None:
    params = project.params
    layout = project.layout
    if not is_current(layout):
        raise VocabxError("this project is from an earlier vocabx; run `vocabx run` once, which upgrades it")
    base = check_project(params)

    log_sizes = sizes_of(log_files(Path(params.corpus.path).expanduser()))
    write_json(layout.log_sizes, log_sizes)
    log_digests = digests_of(log_sizes)
    model_files = [base.folder / name for name in DESCRIPTION_FILES]
    fingerprints = {
        **{stage: fingerprint_of(stage, project) for stage in WATCHED},
        **_of_optional_corpora(params, log_digests),
        "logs": log_digests,
        "probing": params.select.probes,  # one table serves all the methods that probe
        "tokenizer": digest_of(file for file in model_files if file.is_file()),
        "weights": weights_identity(params.model.name),
        "hardware": describe_hardware(),
    }
    for name, fingerprint in fingerprints.items():
        write_json(layout.fingerprints / f"{name}.json", fingerprint)
    write_json(layout.untaught, "Stands in for data/distill in dvc.yaml.")


def fingerprint_of(stage: str, project: Project) -> dict[str, object]:
    fingerprint: dict[str, object] = {"params": watched_values(stage, project.params)}
    if stage in MODULES:  # one side of a stage has params of its own, but no code
        fingerprint |= code_of(stage)
    if "protect" in WATCHED[stage]:
        fingerprint["patterns"] = patterns_digest(project.params.protect)
    if stage == "mine":
        fingerprint["on_ids"] = project.params.selects_on_ids
    metric = project.params.serve.metric
    if stage == "serve-benchmark" and metric:
        module = sys.modules[metric.partition(":")[0]]  # the preflight has imported it
        file = getattr(module, "__file__", None)
        fingerprint["metric"] = digest_of([Path(file)]) if file else None
    if stage == "report" and project.layout.load.is_file():  # DVC cannot watch a file that may be missing
        fingerprint["load"] = digest_of([project.layout.load])
    return fingerprint


def _of_optional_corpora(params: Params, log_digests: dict[str, str]) -> dict[str, object]:
    return {
        "inits-corpus": _digests(params.inits.corpus) if params.inits.corpus else log_digests,
        "choices": _digests(params.evaluate.choices),
        "byte-corpora": [
            _digests(params.bytes.corpus) if params.bytes.corpus else log_digests,
            _digests(params.bytes.known_corpus),
            _digests(params.bytes.task_corpus),
        ],
    }


def _digests(corpus: str | None) -> dict[str, str] | None:
    if not corpus:
        return None
    try:
        return digests_of(sizes_of(log_files(Path(corpus).expanduser())))
    except (VocabxError, OSError):
        return None  # a fault in the inputs of an optional stage is that stage's to report


def code_of(stage: str) -> dict[str, str]:
    """A hash of the modules that the stage imports, however indirectly, and the versions of their libraries."""
    reached: set[str] = set()
    waiting = {MODULES[stage]}
    while waiting:
        reached |= waiting
        imported = {name for module in waiting for name in _imports(module)}
        waiting = {name for name in imported - reached if not name.startswith(IGNORED)}
    sources = sorted(filter(None, map(_source, reached)))
    templates = [source.with_suffix(".html") for source in sources if source.with_suffix(".html").is_file()]
    packages = {name.partition(".")[0] for name in reached}
    libraries = sorted(LIBRARIES[package] for package in packages & LIBRARIES.keys())
    return {"code": digest_of(sources + templates)} | {library: version(library) for library in libraries}


@cache
def _source(module: str) -> Path | None:
    """The file of one of vocabx's modules."""
    package, *parts = module.split(".")
    if package != "vocabx":
        return None
    path = PACKAGE.joinpath(*parts)
    return next((file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()), None)


@cache
def _imports(module: str) -> list[str]:
    source = _source(module)
    if source is None:
        return []
    names = []
    for node in ast.walk(ast.parse(source.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            # Of these, the ones that are not modules have no source.
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names
