"""`vocabx init`, and what a project's history is good for."""

import gzip
import sys
import zipfile

import pytest

from tests import forms, samples, tiny
from tests.commands import ROOT, command, commit, ran, vocabx
from vocabx import VocabxError
from vocabx.config.layout import Layout
from vocabx.config.sections.corpus import Corpus
from vocabx.config.sections.training import Finetune
from vocabx.config.settings import written_settings
from vocabx.corpus.readers.logs import LogReader
from vocabx.operating import init
from vocabx.operating.template import hide_unused, template_files


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_new_project_is_committed_with_its_logs_in_dvc(first_run):
    folder = first_run[0]
    first = command("git", "show", "--name-only", "--format=%s", "HEAD~", cwd=folder).stdout.splitlines()
    assert {"dvc.yaml", "params.yaml", "data/logs.dvc", "stages/select.py", "flows/refresh.py"} <= set(first)
    assert not [name for name in first if name.startswith("data/logs/")]
    lines = (folder / "params.yaml").read_text().splitlines()
    assert [line for line in lines if line.startswith(" ") and " # " not in line] == []
    assert "demo" not in lines[0]
    assert len(["format", *written_settings(folder / "params.yaml")]) <= 25


@pytest.mark.slow
def test_init_adds_to_a_folder_and_never_overwrites(qwen, tmp_path):
    for day in ("mon", "tue"):
        (tmp_path / "data/raw" / day).mkdir(parents=True)
        for name, seed in (("log.jsonl", day), ("test.jsonl.gz", day * 2)):
            lines = forms.json_lines(samples.essays(10, seed))
            (tmp_path / "data/raw" / day / name).write_bytes(gzip.compress(lines) if name.endswith("gz") else lines)
    before = contents(tmp_path)
    params = init.create(tmp_path, tmp_path / "data/raw", str(qwen), {})
    after = contents(tmp_path)
    assert before.items() <= after.items()
    assert (params.schedule.source, params.finetune) == (str(tmp_path / "data/raw"), Finetune(objective="distill"))
    reader = LogReader(Corpus(path=str(tmp_path / params.corpus.path)))
    assert [len(list(reader.entries(side))) for side in reader.files()[:2]] == [20, 20]
    with pytest.raises(VocabxError, match="never overwrites"):
        init.create(tmp_path, tmp_path / "data/raw", str(qwen), {})
    assert contents(tmp_path) == after


@pytest.mark.slow
def test_held_out_files_are_not_counted_as_traffic_to_learn_from(qwen, tmp_path, capsys):
    (tmp_path / "logs").mkdir()
    samples.write_log(tmp_path / "logs/train.jsonl", samples.tickets(100))
    alone = init.create(tmp_path / "alone", tmp_path / "logs", str(qwen), {})
    samples.write_log(tmp_path / "logs/test.jsonl", samples.parcels(700))
    beside = init.create(tmp_path / "beside", tmp_path / "logs", str(qwen), {})
    assert (beside.distill, beside.select) == (alone.distill, alone.select)
    assert "will have 700; add to the test file." in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(("objective", "warns"), [("distill", True), ("labels", False)])
def test_init_warns_if_no_server_could_run_the_result(logs, tmp_path, capsys, objective, warns):
    model = tiny.write_model("gemma3", tmp_path / "model", kind="gemma2", tie_word_embeddings=True)
    init.create(tmp_path / "project", logs["tickets"], str(model), {"finetune.objective": objective})
    assert ("neither llama.cpp nor vLLM" in capsys.readouterr().err) == warns


@pytest.mark.parametrize("name", ["params.yaml", "stages", ".gitignore", "models/adapted", "reports/report.html"])
def test_any_file_in_the_way_is_named(qwen, logs, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(VocabxError, match=f"{name} exists"):
        init.create(tmp_path, logs["tickets"], str(qwen), {})
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_dvc_sees_an_optional_pipeline_only_once_it_is_used(tmp_path):
    def ignored(wanted=None):
        hide_unused(Layout(tmp_path), wanted)
        return (tmp_path / ".dvcignore").read_text().splitlines()

    (tmp_path / ".dvcignore").write_text("mine")
    assert ignored() == ["mine"]
    (tmp_path / "stages/draft").mkdir(parents=True)
    assert ignored() == ignored("bytes") == ["mine", "/stages/draft/dvc.yaml"]
    assert ignored("draft") == ["mine"]
    (tmp_path / "stages/draft/dvc.lock").touch()
    assert ignored() == ["mine"]


def test_broken_logs_leave_no_project(qwen, logs, tmp_path):
    (tmp_path / "log.jsonl").write_bytes(logs["tickets"].read_bytes() + b"oops")
    run = vocabx("init", "new", "--data", "log.jsonl", "--model", qwen, cwd=tmp_path)
    assert (run.returncode, "log.jsonl, line 201" in run.stderr, (tmp_path / "new").exists()) == (1, True, False)


def test_the_wheel_holds_the_template_and_installs_one_package(tmp_path):
    ran(command(sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}", cwd=ROOT))
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert {name.partition("/")[0] for name in names if ".dist-info/" not in name} == {"vocabx"}
    copied = {f"vocabx/project/{name}" for name in template_files()}
    assert {name for name in names if name.startswith("vocabx/project/")} == copied
    assert "vocabx/report/page.html" in names


def test_a_fresh_clone_reproduces_an_old_experiments_tokenizer(project, tmp_path):
    def run(*steps, cwd=project):
        return [ran(command(*step.split(), cwd=cwd)) for step in steps][-1]

    run(f"git init --bare {tmp_path}/git", f"git remote add origin {tmp_path}/git")
    run("dvc exp run --name old -S select.new_tokens=12 select")
    old = (project / "models/tokenizer/tokenizer.json").read_bytes()
    # The experiment's commit is older than the remote, so only local config can name it.
    add_remote = f"dvc remote add --local --default store {tmp_path}/store"
    run(add_remote)
    run("git push origin HEAD", "dvc exp push origin old")
    samples.write_log(project / "data/logs/later.jsonl", samples.parcels(100))
    run("dvc repro sample")
    commit(project)
    run("git push origin HEAD", "dvc push", f"git clone {tmp_path}/git {tmp_path}/clone")

    clone = tmp_path / "clone"
    tokenizer = clone / "models/tokenizer/tokenizer.json"
    run("git config user.name test", "git config user.email test@example.com", "git checkout HEAD~", cwd=clone)
    run(add_remote, "dvc exp pull origin old", "dvc exp apply old", "dvc pull", cwd=clone)
    assert tokenizer.read_bytes() == old
    assert "sample" in run("dvc repro --force select", cwd=clone)
    assert tokenizer.read_bytes() == old
