"""`vocabx init`: a project of the user's own, from the files at the top of this repository."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from vocabx.common.access import Readers
from vocabx.common.errors import VocabxError
from vocabx.common.files import scratch_in, write_text
from vocabx.common.git import git
from vocabx.config.layout import Layout
from vocabx.config.params import FROM_LABELS, Params
from vocabx.config.settings import load_params, make_params, write_params
from vocabx.corpus.private_patterns import DEFAULT_FILE, private_patterns
from vocabx.corpus.readers.logs import LogReader, first_records
from vocabx.corpus.readers.paths import LOG_NAME, LogFiles, stored_suffix
from vocabx.evaluation.verdict import requests_needed
from vocabx.model.weights import weights_folder
from vocabx.operating.inspection import inspect
from vocabx.operating.patterns import move_patterns_out
from vocabx.operating.pipeline import dvc, keep_private
from vocabx.operating.sizing import starting_settings
from vocabx.operating.teaching import suits_a_teacher
from vocabx.operating.template import TEMPLATE, hide_unused, template_files
from vocabx.stages import needs
from vocabx.stages.added_logs import show_logs_to_dvc
from vocabx.stages.preflight import check, check_project
from vocabx.stages.safeguards import close_copies
from vocabx.tokenizer.base import Base

MADE = (".git", ".dvc", ".dvcignore", "data/logs.dvc", "data/.dvcignore", DEFAULT_FILE)
HEADING = "This project's settings. vocabx's docs/reference/params.md has the defaults and limits."
ALWAYS_CHANGED = "    always_changed: true\n"


class Plan(NamedTuple):
    settings: dict[str, object]  # what params.yaml will hold
    params: Params  # which read the logs at their source
    base: Base
    files: LogFiles
    training_records: int
    test_records: int
    gate_requests: int  # how many test requests the gate is predicted to need


def create(folder: Path, data: Path, model: str, settings: Mapping[str, object]) -> Params:
    """Nothing reaches `folder` until the whole project has been made."""
    _require_room(folder, [*map(Path, MADE), *template_files(), Layout().params, *Layout().outputs])
    plan = _choose_settings(data, model, settings)
    _write_project(folder, plan)
    params = load_params(Layout(folder).params)
    _predict_run(params, plan)
    return params


def _choose_settings(data: Path, model: str, settings: Mapping[str, object]) -> Plan:
    model = str(Path(model).expanduser().resolve()) if Path(model).expanduser().is_dir() else model
    given = {**settings, "corpus.path": str(data), "model.name": model}
    if given.get("model.served") and given.setdefault("finetune.objective", "distill") == "distill":
        given.setdefault("corpus.unanswered", given.get("serve.references") is not True)
    params = make_params({**FROM_LABELS, **given})  # until the logs show whether there is a teacher
    if params.protect.patterns_file:
        private_patterns(params.protect)  # so that a fault in the file leaves no project
        given["protect.patterns_file"] = str(Path(params.protect.patterns_file).expanduser().resolve())
    base = check(params)
    reader = LogReader(params.corpus, base.chat)
    files = reader.files()
    found = inspect(reader, base, must_fit=True)
    print(found.summary)
    plain = reader.tally.plain >= found.records
    if params.model.served:
        weights_folder(model)
    elif suits_a_teacher(params) and not reader.tally.plain:
        given = {"finetune.objective": "distill"} | given
        params = make_params(given)
    size = needs.Size.of(base)
    sizes = found.sizes["train"]
    if not sizes:
        raise VocabxError(f"{data} has no record to train on; add some beside the held-out files")
    starting = starting_settings(sizes, bool(files.test), params, given, size, needs.Machine.here(), plain=plain)
    starting["schedule.source"] = os.path.abspath(data)  # noqa: PTH100
    needed = requests_needed(
        params, reader.tally.temperature if params.corpus.temperature is None else params.corpus.temperature
    )
    if needed > params.serve.quality_requests:
        starting.setdefault("serve.quality_requests", needed)
    check_project(make_params(starting | given), is_new=True)
    chosen = starting | given | {"corpus.path": Layout().logs.as_posix()}
    if files.test:
        return Plan(chosen, params, base, files, len(sizes), len(found.sizes["test"]), needed)
    held_out = round(len(sizes) * params.sample.test_share)
    return Plan(chosen, params, base, files, len(sizes) - held_out, held_out, needed)


def _write_project(folder: Path, plan: Plan) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    readers = Readers.of((file for files in plan.files.splits.values() for file in files), folder)
    with scratch_in(folder) as scratch:
        temporary = Path(scratch)
        layout = Layout(temporary)
        _copy_template(temporary)
        write_params(layout.params, HEADING, plan.settings)
        move_patterns_out(layout)
        layout.logs.mkdir(parents=True)
        for source, stored in _stored_names(plan.files):
            shutil.copyfile(source, layout.logs / stored)
        hide_unused(layout)
        _put_under_version_control(temporary)
        for log in layout.logs.iterdir():  # only now, since `dvc add` sets their modes
            readers.restrict(log)
        close_copies(readers, layout)
        close_copies(readers, Layout(folder))  # its data/ and reports/ may be there already
        _move_into(temporary, folder)
    keep_private(Layout(folder))


def _copy_template(folder: Path) -> None:
    for name in template_files():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(TEMPLATE / name, folder / name)
    # So that each run records the logs that it read.
    pipeline = Layout(folder).pipeline
    watching = f"{ALWAYS_CHANGED}    deps: [{Layout().logs.as_posix()}]\n"
    write_text(pipeline, pipeline.read_text(encoding="utf-8").replace(ALWAYS_CHANGED, watching, 1))


def _predict_run(params: Params, plan: Plan) -> None:
    size = needs.Size.of(plan.base)
    machine = needs.Machine.here()
    if size.weights:
        sampled = first_records(plan.params.corpus, needs.SAMPLED_RECORDS, plan.base.chat)
        logs = needs.Logs.of(plan.base, sampled, plan.training_records, plan.test_records)
        print(needs.described(params, size, logs, machine))
    print(_what_the_gate_needs(params, plan))
    warning = needs.memory_warning(size, needs.heaviest_recipe(params), machine)
    if warning:
        print(f"warning: {warning}", file=sys.stderr)


def _what_the_gate_needs(params: Params, plan: Plan) -> str:
    line = f"The gate is predicted to need about {plan.gate_requests:,} held-out requests"
    scored = min(plan.test_records, params.serve.quality_requests)
    if scored >= plan.gate_requests:
        return f"{line}, and will have them."
    if scored < plan.test_records:
        return f"{line}, and will have {scored:,}; raise serve.quality_requests."
    advice = "add to the test file" if plan.files.test else "add logs, or raise sample.test_share"
    return f"{line}, and will have {scored:,}; {advice}."


def _require_room(folder: Path, names: list[Path]) -> None:
    if not shutil.which("git"):
        raise VocabxError("a project needs git, which is not on PATH; install it")
    parents = {folder / parent for name in names for parent in name.parents}
    taken = [folder / name for name in names if os.path.lexists(folder / name)]
    taken += [parent for parent in parents if os.path.lexists(parent) and not parent.is_dir()]
    if taken:
        raise VocabxError(f"{taken[0]} exists, and a project needs it. init never overwrites; name a new folder")


def _stored_names(files: LogFiles) -> Iterator[tuple[Path, str]]:
    """Names that cannot collide in one folder, and that keep each file's kind and side."""
    for number, path in enumerate(files.train, start=1):
        yield path, f"{number:04}-{path.name}{'' if LOG_NAME.fullmatch(path.name.lower()) else '.jsonl'}"
    for split, paths in ("test", files.test), ("validation", files.validation):
        for number, path in enumerate(paths, start=1):
            stem = f"{split}-{number:04}" if len(paths) > 1 else split
            yield path, f"{stem}{stored_suffix(path)}"


def _put_under_version_control(folder: Path) -> None:
    git(folder, "init")
    # DVC's experiments are commits too, and fail without an author.
    for key, stand_in in (("user.name", "vocabx"), ("user.email", "vocabx@localhost")):
        if not git(folder, "config", key, check=False):
            git(folder, "config", key, stand_in)
    quiet = (("config", f"core.{key}", "false") for key in ("analytics", "check_update"))
    for step in (("init",), *quiet, ("add", Layout().logs.as_posix())):
        output: list[str] = []
        if dvc(*step, log=output.append, folder=folder):
            raise VocabxError(f"dvc {step[0]} failed: {' '.join(output)}")
    show_logs_to_dvc(Layout(folder))
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "Start a vocabx project")


def _move_into(source: Path, target: Path) -> None:
    for entry in source.iterdir():
        if (target / entry.name).is_dir():
            _move_into(entry, target / entry.name)
        else:
            entry.rename(target / entry.name)
