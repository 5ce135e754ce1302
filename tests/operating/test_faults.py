"""Sizes and accidents that must do no harm."""

import csv
import json
import re
import shutil
import signal
import sys

import polars as pl
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vocabx
from tests import commands, samples
from tests.operating.test_recovery import started
from vocabx.common.files import write_json
from vocabx.config.layout import Layout
from vocabx.config.settings import make_params
from vocabx.corpus import copies
from vocabx.corpus.chat import Prompt
from vocabx.corpus.protection import Protection
from vocabx.corpus.readers.paths import log_files
from vocabx.corpus.readers.snapshot import digests_of, sizes_of
from vocabx.evaluation.quality import metrics_for, tool_calls
from vocabx.operating.releases import Event, ReleaseRecord, Releases
from vocabx.stages.main import sample
from vocabx.stages.project import Project
from vocabx.vocabulary.candidates import mine
from vocabx.vocabulary.token_table import read_token_table


@pytest.mark.slow
def test_a_stage_limits_spinning_before_openmp_loads(tmp_path):
    program = "from vocabx.stages import run_stage\ntry: run_stage('resize')\nfinally: import torch"
    run = commands.command(sys.executable, "-c", program, cwd=tmp_path, OMP_DISPLAY_ENV="verbose")
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", run.stderr)) == {"3000"}


def test_the_sources_of_a_copied_list_are_listed_once():
    text = json.dumps([number % 10 for number in range(4000)])
    found = Protection(frozenset(), frozenset(), copies=True, numbers=True).spans(
        Prompt(text, [], [(0, len(text))]), text
    )
    assert len(found.sources) == len(found.copied) == 4000


@given(st.sets(st.text("aB1 ", min_size=1, max_size=10)), st.text("abB1 ", max_size=40))
def test_many_values_are_found_where_a_few_would_be(values, text):
    padding = {f"{number}" * 2 + "z" for number in range(copies.FEW_VALUES + 1)}
    text += "!" * 10
    few, many = (copies.places_of(wanted, text, (0, len(text))) for wanted in (values, values | padding))
    assert all(set(few[value]) <= set(many[value]) for value in values)
    assert all(text[start:end].lower() == value.lower() for value in values for start, end in many[value])


@pytest.mark.slow
def test_tokens_have_a_limit_and_are_text_in_a_spreadsheet(qwen, tmp_path, monkeypatch):
    monkeypatch.setattr(mine, "MAX_TOKEN_CHARACTERS", 30)
    answers = "=SUM(left, right)", "@someone at the desk", "'+quoted as well"
    records = (
        samples.chat(f"q{n}", answers[n % 3], system="Long enough to pass it, by far, surely.") for n in range(90)
    )
    vocabx.build(samples.write_log(tmp_path / "log.jsonl", records), model=qwen, out=tmp_path / "out")
    with (tmp_path / "out/new_tokens.csv").open(newline="") as file:
        assert not [row["text"] for row in csv.DictReader(file) if re.match("[-=+@]", row["text"])]
    texts = {row["text"] for row in read_token_table(tmp_path / "out/new_tokens.csv")}
    assert texts >= set(answers)
    assert max(map(len, texts)) <= 30


def test_the_splits_hold_the_logs_that_were_hashed(qwen, tmp_path):
    log = samples.write_log(tmp_path / "log.jsonl", samples.essays(40))
    layout = Layout(tmp_path)
    project = Project(make_params({"corpus.path": str(log), "model.name": str(qwen)}), layout)
    sizes = sizes_of(log_files(log))
    write_json(layout.log_sizes, sizes)
    write_json(layout.fingerprints / "logs.json", digests_of(sizes))
    log.write_text(log.read_text() + json.dumps(samples.chat("late", "line")) + '\n{"half": ')
    sample.run(project)
    assert project.splits.size("train") + project.splits.size("test") == 40
    samples.write_log(log, samples.essays(50, "rotated"))
    with pytest.raises(OSError, match="rewritten"):
        sample.run(project)


@pytest.mark.parametrize("promotions", [1, 2])
def test_a_rollback_works_after_the_serving_release_was_deleted(promotions, qwen, tmp_path):
    releases = Releases(Layout(tmp_path))
    requests = pl.DataFrame({"request": [1]})
    kept = [releases.add(qwen, requests, ReleaseRecord(time="", previous=None, reasons=[]))]
    for _ in range(promotions):
        kept.append(releases.add(qwen, requests, ReleaseRecord(time="", previous=kept[-1].name, reasons=[])))
        releases.promote(kept[-1], releases.serving, Event(outcome="promoted", reasons=[]))
    shutil.rmtree(kept[-1].folder)
    assert releases.roll_back() == releases.serving == kept[-2]


def test_a_signal_to_the_command_alone_ends_its_stage_and_puts_the_model_back(project):
    model = project / "models/adapted/model.safetensors"
    wanted = model.read_bytes()
    with started(
        project, "run", "fine-tune@adapted", "--set", "distill.epochs=500", "--set", "promote.tolerance=0"
    ) as run:
        assert any("stages.fine_tune adapted" in line for line in run.stdout)
        children = []
        while len(children) < 3:  # a watchdog, DVC and the stage
            children = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(signal.SIGTERM)
        assert run.wait() == 130
    assert not [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]
    assert model.read_bytes() == wanted


def test_an_output_that_could_not_be_cached_is_named_and_put_back(project):
    model = project / "models/control/model.safetensors"
    wanted = model.read_bytes()
    # The stage leaves a model that is in no cache, and DVC then fails, as it does on a full disk.
    (project / "stages/fine_tune.py").write_text(
        "import pathlib\npathlib.Path('models/control').mkdir()\n"
        "pathlib.Path('models/control/model.safetensors').write_text('half')\n"
    )
    run = commands.vocabx("run", "fine-tune@control", cwd=project)
    assert run.returncode
    assert "models/control" in run.stderr.splitlines()[-1]
    assert model.read_bytes() == wanted


@pytest.mark.parametrize(
    "spelling",
    [
        'Looking.\n<tool_call>\n{{"name": "{}", "arguments": {{"city": "{}"}}}}\n</tool_call>',
        '{{"name": "{}", "parameters": {{"city": "{}"}}}}; ',
        '[TOOL_CALLS]{}[ARGS]{{"city": "{}"}}',
        "<function={}>\n<parameter=city>\n{}\n</parameter>\n</function>",
    ],
)
def test_every_call_is_scored_by_name_and_arguments(spelling):
    def calls(*pairs):
        return "".join(spelling.format(*pair) for pair in pairs)

    reference = calls(("rain", "Oslo"), ("wind", "Bern"))
    assert next(iter(metrics_for([reference, "It is dry."]))) == "tool_calls"
    assert tool_calls("<think>So.</think>" + calls(("wind", "Bern"), ("rain", "Oslo")), reference) == 100
    assert tool_calls(calls(("rain", "Oslo"), ("wind", "Rome")), reference) == 50
    assert tool_calls(calls(("snow", "Oslo"), ("wind", "Bern")), reference) == 50
    assert tool_calls("It is dry.", reference) == tool_calls(reference, "It is dry.") == 0
