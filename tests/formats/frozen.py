"""The frozen projects, and a way to run them without paying for a process at each stage."""

import importlib
import tarfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from tests import one_process
from tests.commands import command, commit
from vocabx.config.params import Params
from vocabx.config.sections.base import Section
from vocabx.config.settings import SECTIONS
from vocabx.stages.table import MODULES

FORMATS = range(1, 6)
SECTION_NAMES = {type(getattr(Params(), name)): name for name in SECTIONS}


def thaw(version, folder):
    with tarfile.open(Path(__file__).with_name(f"format{version}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    project = folder / "project"
    for step in ("init", "config user.name test", "config user.email test@example.com"):
        command("git", *step.split(), cwd=project).check_returncode()
    commit(project)
    return project


@contextmanager
def in_process():
    """Run real DVC and its stages in this process. Yields the keys that each stage has read, if it ran."""
    keys_read = defaultdict(set)

    def run_stage(executable, command_line, **options):
        _, _, module, *arguments = command_line.split()
        name = module.removeprefix("stages.").replace("_", "-")
        keys = keys_read["@".join((name, *arguments))]
        with _noting_reads(name, keys):
            one_process.run_stage(executable, command_line, **options)

    with one_process.stages_in_process(run_stage):
        yield keys_read


@contextmanager
def _noting_reads(stage, keys):
    """Only while the stage's own `run` does: loading the params and announcing the stage read others."""
    module = importlib.import_module(MODULES[stage])
    run = module.run

    def read(section, key):
        if type(section) in SECTION_NAMES and key in type(section).model_fields:
            keys.add(f"{SECTION_NAMES[type(section)]}.{key}")
        return object.__getattribute__(section, key)

    def noting(*arguments):
        with patch.object(Section, "__getattribute__", read):
            run(*arguments)

    with patch.object(module, "run", noting):
        yield
