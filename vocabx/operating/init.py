"""`vocabx init`: a project of the user's own, from the files at the top of this repository."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from vocabx.common.errors import VocabxError
from vocabx.common.files import scratch_in, write_text
from vocabx.config.layout import Layout
from vocabx.config.params import Params
from vocabx.config.settings import load_params, make_params, write_params
from vocabx.corpus.readers.logs import LogReader, first_records
from vocabx.corpus.readers.paths import LOG_NAME, LogFiles, stored_suffix
from vocabx.model.weights import weights_folder
from vocabx.operating.inspection import inspect
from vocabx.operating.pipeline import dvc
from vocabx.operating.sizing import starting_settings
from vocabx.operating.teaching import suits_a_teacher
from vocabx.operating.template import TEMPLATE, hide_unused, template_files
from vocabx.stages import needs
from vocabx.stages.preflight import check

MADE = (".git", ".dvc", ".dvcignore", "data/logs.dvc")
HEADING = "This project's settings. vocabx's docs/reference/params.md has the defaults and limits."
ALWAYS_CHANGED = "    always_changed: true\n"


def create(folder: Path, data: Path, model: str, settings: Mapping[str, object]) -> Params:
    """Nothing reaches `folder` until the whole project has been made."""
    copied = template_files()
    _require_room(folder, [*map(Path, MADE), *copied, Layout().params, *Layout().outputs])
    model = str(Path(model).expanduser().resolve()) if Path(model).expanduser().is_dir() else model
    given = {**settings, "corpus.path": str(data), "model.name": model}
    if given.get("model.served") and given.setdefault("finetune.objective", "distill") == "distill":
        given.setdefault("corpus.unanswered", given.get("serve.references") is not True)
    base = check(params := make_params(given))
    reader = LogReader(params.corpus, base.chat)
    files, found = reader.files(), inspect(reader, base, must_fit=True)
    print(found.summary)
    plain = reader.tally.plain >= found.records
    if params.model.served:
        weights_folder(model)
    elif suits_a_teacher(params) and not reader.tally.plain:
        params = make_params(given := {"finetune.objective": "distill"} | given)
    size, machine = needs.Size.of(base), needs.Machine.here()

    folder.mkdir(parents=True, exist_ok=True)
    with scratch_in(folder) as scratch:
        temporary, layout = Path(scratch), Layout(Path(scratch))
        for name in copied:
            (temporary / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(TEMPLATE / name, temporary / name)
        # So that each run records the logs that it read.
        watching = f"{ALWAYS_CHANGED}    deps: [{Layout().logs.as_posix()}]\n"
        write_text(layout.pipeline, layout.pipeline.read_text(encoding="utf-8").replace(ALWAYS_CHANGED, watching, 1))
        starting = starting_settings(found.sizes, bool(files.test), params, given, size, machine, plain=plain)
        starting["schedule.source"] = os.path.abspath(data)  # noqa: PTH100
        write_params(layout.params, HEADING, starting | given | {"corpus.path": Layout().logs.as_posix()})
        layout.logs.mkdir(parents=True)
        for source, stored in _stored_names(files):
            shutil.copyfile(source, layout.logs / stored)
        hide_unused(layout)
        _put_under_version_control(temporary)
        _move_into(temporary, folder)
    made, some = load_params(Layout(folder).params), first_records(params.corpus, needs.SAMPLED_RECORDS, base.chat)
    held_out = round(found.records * made.sample.test_share)
    if size.weights:
        print(needs.described(made, size, needs.Logs.of(base, some, found.records - held_out, held_out), machine))
    if warning := needs.memory_warning(size, needs.heaviest_recipe(made), machine):
        print(f"warning: {warning}", file=sys.stderr)
    return made


def _require_room(folder: Path, names: list[Path]) -> None:
    if not shutil.which("git"):
        raise VocabxError("a project needs git, which is not on PATH; install it")
    parents = {folder / parent for name in names for parent in name.parents}
    taken = [folder / name for name in names if os.path.lexists(folder / name)]
    if taken := taken + [parent for parent in parents if os.path.lexists(parent) and not parent.is_dir()]:
        raise VocabxError(f"{taken[0]} exists, and a project needs it. init never overwrites; name a new folder")


def _stored_names(files: LogFiles) -> Iterator[tuple[Path, str]]:
    """Names that cannot collide in one folder, and that keep each file's kind and side."""
    for number, path in enumerate(files.train, start=1):
        yield path, f"{number:04}-{path.name}{'' if LOG_NAME.fullmatch(path.name.lower()) else '.jsonl'}"
    for split, own in ("test", files.test), ("validation", files.validation):
        for number, path in enumerate(own, start=1):
            yield path, f"{split}{f'-{number:04}' if own[1:] else ''}{stored_suffix(path)}"


def _put_under_version_control(folder: Path) -> None:
    def git(*arguments: str, check: bool = True) -> str:
        run = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True, check=False)
        if check and run.returncode:
            raise VocabxError(f"git {arguments[0]} failed: {run.stderr.strip()}")
        return run.stdout.strip()

    git("init")
    # DVC's experiments are commits too, and fail without an author.
    for key, stand_in in (("user.name", "vocabx"), ("user.email", "vocabx@localhost")):
        if not git("config", key, check=False):
            git("config", key, stand_in)
    quiet = (("config", f"core.{key}", "false") for key in ("analytics", "check_update"))
    for step in (("init",), *quiet, ("add", Layout().logs.as_posix())):
        output: list[str] = []
        if dvc(*step, log=output.append, folder=folder):
            raise VocabxError(f"dvc {step[0]} failed: {' '.join(output)}")
    git("add", "--all")
    git("commit", "--message", "Start a vocabx project")


def _move_into(source: Path, target: Path) -> None:
    for entry in source.iterdir():
        if (target / entry.name).is_dir():
            _move_into(entry, target / entry.name)
        else:
            entry.rename(target / entry.name)
