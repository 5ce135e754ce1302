"""Neither git nor other people get the logs or the private patterns, and DVC deletes no log."""

import os
import shutil
import stat
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import samples
from tests.commands import command, commit, ran
from vocabx import VocabxError
from vocabx.common.access import Readers
from vocabx.config.layout import Layout
from vocabx.config.settings import load_params, make_params, save_settings
from vocabx.corpus.privacy import Screen
from vocabx.operating import init, intake, pipeline
from vocabx.stages.safeguards import keep_out_of_git, safeguard

NAME = "Wubjik Qzvex"
# The real `run_stage` around a stage that takes no time. It reports the logs and the patterns that it was given.
STAGE = """
import sys, types
from pathlib import Path
import vocabx.stages
from vocabx.corpus.private_patterns import private_patterns

def run(project):
    logs = sorted(path.name for path in Path("data/logs").iterdir())
    Path("seen.txt").write_text(f"{logs} {len(private_patterns(project.params.protect))} patterns")

sys.modules["quick"] = types.SimpleNamespace(run=run)
vocabx.stages.MODULES["fingerprint"] = "quick"
vocabx.stages.run_stage("fingerprint")
"""
PIPELINE = """
stages:
  fingerprint:
    cmd: python quick.py
    always_changed: true
    deps: [data/logs]
    params: [protect]
    outs: [{seen.txt: {cache: false}}]
"""


@pytest.fixture(scope="module")
def made(qwen, tmp_path_factory):
    """What `vocabx init .` makes beside a log that only its owner can read."""
    folder = tmp_path_factory.mktemp("made")
    log = samples.write_log(folder / "traffic.jsonl", samples.essays(60))
    log.chmod(0o600)
    init.create(folder, log, str(qwen), {"protect.patterns": [NAME]})
    return folder


@pytest.fixture
def quick(made, tmp_path, monkeypatch):
    folder = shutil.copytree(made, tmp_path / "quick")
    (folder / "quick.py").write_text(STAGE)
    (folder / "dvc.yaml").write_text(PIPELINE)
    (folder / "seen.txt").touch()
    for optional in folder.glob("stages/*/dvc.yaml"):
        optional.unlink()
    commit(folder)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A stored project in outline, all of it open to everyone."""
    folder = tmp_path / "bare"
    for name in ("data/logs", "reports", ".dvc/cache", "models/releases/0001/model"):
        (folder / name).mkdir(parents=True)
    samples.write_log(folder / "data/logs/old.jsonl", samples.essays(10))
    (folder / "models/releases/0001/requests.parquet").touch()
    (folder / "params.yaml").write_text("format: 5\ncorpus:\n  path: data/logs\n")
    for path in folder.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    ran(command("git", "init", cwd=folder))
    monkeypatch.chdir(folder)
    return folder


def readable(path, root, bits=stat.S_IROTH):
    """By the class of users that `bits` stands for, once they are in `root`."""
    folders = [folder for folder in path.parents if folder != root and folder.is_relative_to(root)]
    return bool(path.stat().st_mode & bits) and all(folder.stat().st_mode & (bits >> 2) for folder in folders)


def git_holds(folder, text):
    """In any object: commits, experiments and stashes."""
    listing = command("sh", "-c", 'git cat-file --batch-all-objects --batch | grep -acF "$0"', text, cwd=folder)
    return int(listing.stdout) > 0


def dvc(*arguments):
    ran(command("dvc", *arguments))


def test_init_leaves_no_copy_open_and_nothing_for_git(made):
    log = (made / "traffic.jsonl").read_bytes()
    copies = [path for path in made.rglob("*") if path.is_file() and path.read_bytes() == log]
    assert len(copies) == 3  # the source, data/logs and the cache
    assert not [path for path in copies if readable(path, made) or readable(path, made, stat.S_IRGRP)]
    assert readable(made / "dvc.yaml", made)
    assert command("git", "status", "--porcelain", cwd=made).stdout == ""
    assert git_holds(made, "patterns_file")
    assert not git_holds(made, NAME)
    assert NAME in (made / "data/private-patterns.txt").read_text()


@pytest.mark.slow
def test_applying_an_experiment_deletes_no_log_and_opens_no_copy(quick):
    dvc("exp", "run", "--name", "before")
    added = samples.write_log(quick / "data/logs/by [hand].jsonl", samples.essays(5, "added"))
    content = added.read_bytes()
    dvc("exp", "apply", "before")
    assert added.read_bytes() == content

    dvc("exp", "run", "--name", "after")
    dvc("exp", "apply", "before")
    assert added.read_bytes() == content
    added.unlink()
    dvc("exp", "apply", "after")  # which recorded the log that it read
    assert added.read_bytes() == content
    assert not readable(added, quick)
    assert not (quick / "reports").stat().st_mode & stat.S_IRWXO


@pytest.mark.slow
@pytest.mark.parametrize("queued", [False, True])
def test_an_experiment_in_a_copy_gets_the_private_patterns_and_the_added_logs(quick, queued):
    samples.write_log(quick / "data/logs/later.jsonl", samples.essays(5, "added"))
    dvc("exp", "run", "--name", "apart", "--queue" if queued else "--temp")
    if queued:
        dvc("exp", "run", "--run-all")
    [reference] = command("git", "for-each-ref", "--format=%(refname)", "refs/exps/*/*/apart").stdout.split()
    assert command("git", "show", f"{reference}:seen.txt").stdout == "['0001-traffic.jsonl', 'later.jsonl'] 1 patterns"
    assert "nfiles: 2" in command("git", "show", f"{reference}:data/logs.dvc").stdout
    assert not git_holds(quick, NAME)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644, None])
def test_a_stored_projects_copies_have_the_readers_of_its_source(bare, tmp_path, mode):
    source = tmp_path / "source.jsonl"
    if mode:  # or else it is gone, and its readers are unknown
        samples.write_log(source, samples.essays(10)).chmod(mode)
    copies = [bare / name for name in ("reports/answers.jsonl", ".dvc/cache/ab", "data/splits")]
    safeguard(make_params({"corpus.path": "data/logs", "schedule.source": str(source)}), Layout())
    for copy in copies:
        copy.touch()
        copy.chmod(0o644)  # as DVC leaves it
    for copy in (*copies, bare / "data/logs/old.jsonl", bare / "models/releases/0001/requests.parquet"):
        for bits in (stat.S_IRGRP, stat.S_IROTH):
            assert readable(copy, bare, bits) == bool((mode or 0) & bits)
    assert readable(bare / "models/releases/0001/model", bare)


def test_a_logs_readers_depend_on_its_folders_and_its_group(tmp_path):
    log = tmp_path / "logs/log.jsonl"
    log.parent.mkdir()
    log.touch()
    log.chmod(0o644)
    for mode, readers in (0o755, Readers(everyone=True)), (0o750, Readers(group=log.stat().st_gid)), (0o705, Readers()):
        log.parent.chmod(mode)
        assert Readers.of([log], tmp_path) == readers
    Readers(group=log.stat().st_gid + 1).restrict(log)
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_the_intake_copies_a_private_log_privately(bare, tmp_path):
    source = samples.write_log(tmp_path / "source.jsonl", samples.essays(10, "new"))
    source.chmod(0o600)
    assert intake.take_in(make_params({"corpus.path": "data/logs", "schedule.source": str(source)})) == 10
    [copy] = (bare / "data/logs").glob("*.gz")
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("source", "present", "later"),
    [
        ("our [log].jsonl", "our [log].jsonl", "our [log].jsonl.1"),
        ("log.txt", "log.txt", "log.txt.gz"),
        (".", "mon.jsonl", "tue.jsonl.gz"),
        ("data", "data/mon.csv", "data/tue.csv"),
        ("raw", "raw/mon/log.jsonl", "raw/tue/log.jsonl"),
        ("raw/*.jsonl", "raw/mon.jsonl", "raw/tue.jsonl"),
    ],
)
def test_git_ignores_a_source_inside_the_project_as_it_grows(bare, source, present, later):
    def write(name):
        (bare / name).parent.mkdir(parents=True, exist_ok=True)
        (bare / name).touch()

    write(present)
    keep_out_of_git(make_params({"schedule.source": str(bare / source)}), Layout())
    write(later)
    write("data/logs.dvc")
    untracked = set(command("git", "ls-files", "--others", "--exclude-standard").stdout.splitlines())
    assert untracked >= {"params.yaml", "data/logs.dvc"}
    assert not untracked & {present, later}


@settings(max_examples=25)
@given(patterns=st.lists(st.text("ab #\t", min_size=1, max_size=4), max_size=3), text=st.text("ab #\t", max_size=12))
def test_moved_patterns_match_as_they_did(tmp_path_factory, patterns, text):
    layout = Layout(tmp_path_factory.mktemp("moved"))
    layout.params.write_text("format: 5\n")
    save_settings(layout.params, {"protect.patterns": patterns})
    pipeline.move_patterns_out(layout)
    options = load_params(layout.params).protect
    assert options.patterns == []
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(layout.params.parent)
        assert Screen.of(options).masked(text) == Screen(False, patterns).masked(text)


def test_private_patterns_are_never_passed_over_in_silence(bare):
    def stage_starts():
        safeguard(load_params(Layout().params), Layout())

    file = Path("data/private-patterns.txt")
    file.write_text(NAME)
    with pytest.raises(VocabxError, match="not in use"):
        stage_starts()
    pipeline.keep_private(Layout())
    assert Screen.of(load_params(Layout().params).protect).spans(NAME)
    ran(command("git", "add", "--all"))
    stage_starts()
    ran(command("git", "add", "--force", os.fspath(file)))
    with pytest.raises(VocabxError, match="git rm --cached"):
        stage_starts()
    file.unlink()  # as in a clone
    with pytest.raises(VocabxError, match="copy it here"):
        stage_starts()
