"""`promote`, in process: tiny models, and an engine whose answers and clock the test sets."""

import json
import os
import shutil
from contextlib import nullcontext
from dataclasses import fields
from itertools import count
from pathlib import Path

import pytest

from tests import samples, tiny, token_clock
from vocabx import VocabxError
from vocabx.common.files import read_json, write_json
from vocabx.config.layout import Layout
from vocabx.config.sections.corpus import Corpus, Sample
from vocabx.config.settings import make_params
from vocabx.corpus.readers.logs import LogReader
from vocabx.corpus.shards import write_splits
from vocabx.corpus.splits import Splits
from vocabx.evaluation import benchmark, timing
from vocabx.evaluation.departures import Reading
from vocabx.operating import gate
from vocabx.operating.releases import Releases
from vocabx.serving.exchange import Reply
from vocabx.stages.main import serve_benchmark
from vocabx.stages.project import Project
from vocabx.vocabulary.prediction import Prediction

RIGHT, WRONG = '{"day": "right"}', '{"day": "wrong"}'
TESTED = 200


class Scripted:
    """A model's weights file says how many tokens it writes, and `wrong`: n if it errs on every nth request."""

    started = 0

    def __init__(self, folder):
        self.script = json.loads((folder / "model.safetensors").read_text())
        Scripted.started += 1

    def answer(self, requests, _concurrency):
        texts = [answer_to(int(request.context[-1].content.split()[1]), self.script["wrong"]) for request in requests]
        return [Reply(text, prompt_tokens=10, completion_tokens=self.script["tokens"], ended=True) for text in texts]


def answer_to(number, wrong_every):
    return WRONG if wrong_every and number % wrong_every == 0 else RIGHT


def read_answers(_baseline, answers):
    return [Reading(-0.1, 0) if answer.text == RIGHT else Reading(-9, 8) for answer in answers]


def write_model(project, side, tokens, wrong=0):
    (project.layout.models / side / "model.safetensors").write_text(json.dumps({"tokens": tokens, "wrong": wrong}))


def write_logs(project, tested, wrong=0):
    """`wrong` is of the model that wrote the logged answers."""
    logs = project.layout.logs
    for name, numbers in (("train", range(-20, 0)), ("test", tested)):
        chats = [samples.chat(f"Request {number}", answer_to(number, wrong)) for number in numbers]
        samples.write_log(logs / f"{name}.jsonl", chats)
    shutil.rmtree(project.layout.splits, ignore_errors=True)
    project.layout.splits.mkdir()
    write_splits(LogReader(Corpus(path=str(logs))), None, Sample(validation_share=0), project.layout.splits)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setitem(benchmark.ENGINES, "transformers", lambda served, _: nullcontext(Scripted(served.folder)))
    monkeypatch.setattr(benchmark, "read_answers", read_answers)
    monkeypatch.setattr(benchmark, "free_device_memory", lambda: None)
    monkeypatch.setattr(timing, "timed", token_clock.timed)
    monkeypatch.setattr(os, "sync", lambda: None)
    layout = Layout(tmp_path / "project")
    project = Project(make_params({"model.served": True, "promote.tolerance": 10}), layout)
    for side, tokens in (("control", 40), ("adapted", 20)):
        tiny.write_tokenizer("smollm2", layout.models / side)
        write_model(project, side, tokens)
    for folder in (layout.logs, layout.fingerprints):
        folder.mkdir(parents=True)
    for file in (layout.params, layout.fingerprints / "logs.json", layout.fingerprints / "mine.json"):
        file.write_text("{}")
    write_logs(project, range(TESTED))
    return project


def promote(project):
    event = gate.promote(project)
    return event.outcome, " ".join(event.reasons)


def test_a_loss_is_refused_without_references_and_its_size_is_given(project):
    write_model(project, "adapted", 20, wrong=5)
    outcome, reasons = promote(project)
    assert outcome == "refused"
    assert "exact match is estimated to change by -20.0" in reasons
    assert Releases(project.layout).verdict_on(project.layout.models / "adapted").outcome == "refused"


@pytest.mark.parametrize(("choice", "outcome"), [(" Both", "promoted"), ("a", "refused")])
def test_labels_settle_it_without_another_benchmark(project, choice, outcome):
    write_model(project, "adapted", 20, wrong=5)
    file = project.layout.gate_labels
    assert f"in the first 40 lines of {file}" in promote(project)[1]
    assert (file.with_name(".gitignore").read_text(), file.parent.stat().st_mode & 0o077) == ("*\n", 0)
    rows = [json.loads(line) | {"right": choice} for line in file.read_text().splitlines()]
    file.write_text("\n".join(map(json.dumps, rows)) + "\n\n", encoding="utf-8-sig", newline="\r\n")
    started = Scripted.started
    result, reasons = promote(project)
    assert (result, Scripted.started) == (outcome, started)
    assert "40 are labelled" in reasons


def test_a_mistyped_label_is_named_and_no_label_is_lost(project):
    write_model(project, "adapted", 20, wrong=5)
    promote(project)
    file = project.layout.gate_labels
    file.write_text(file.read_text().replace('"right":""', '"right":"both"', 1).replace('"right":""', '"right":"c"', 1))
    with pytest.raises(VocabxError, match="line 2: right"):
        promote(project)
    file.write_text(file.read_text().replace('"c"', "null"))
    assert "first 39 lines" in promote(project)[1]
    assert [json.loads(line)["right"] for line in file.read_text().splitlines()] == [""] * 39 + ["both"]


@pytest.mark.parametrize(("has_answers", "quality"), [(True, 100), (False, None)])
def test_the_pipelines_benchmark_is_reused_and_scores_only_logged_answers(project, monkeypatch, has_answers, quality):
    monkeypatch.setattr(benchmark, "write_rounded", lambda model, *_: model)
    if not has_answers:
        answered = Splits.records

        def unanswered(*arguments):
            records = answered(*arguments)
            return (record._replace(conversation=record.conversation._replace(answer="")) for record in records)

        monkeypatch.setattr(Splits, "records", unanswered)
    prediction = {field.name: 1 for field in fields(Prediction)}
    found = {"head_share": 0.1, "candidates": 1, "gains": "", "decisions": [], "envelope": []}
    write_json(project.layout.vocabulary, prediction | found)
    serve_benchmark.run(project)
    metrics = read_json(project.layout.metrics)
    assert (metrics["quality"], metrics["estimated_change"], metrics["rounded_agreement"]) == (quality, 0, 100)
    started = Scripted.started
    assert (promote(project)[0], Scripted.started) == ("promoted", started)


def test_a_candidate_is_held_to_the_serving_release(project):
    write_model(project, "control", 40, wrong=4)
    assert promote(project)[0] == "promoted"
    write_model(project, "adapted", 10, wrong=4)
    outcome, reasons = promote(project)
    assert (outcome, "Compared with release 0002" in reasons, "-25.0" in reasons) == ("refused", True, True)


def test_logs_that_the_serving_release_wrote_do_not_bar_a_better_candidate(project):
    project.params = make_params({"promote.tolerance": 10})
    write_model(project, "control", 40, wrong=4)
    write_model(project, "adapted", 20, wrong=4)
    assert promote(project)[0] == "promoted"
    write_logs(project, range(TESTED, 2 * TESTED), wrong=4)
    write_model(project, "adapted", 10, wrong=2)
    assert promote(project)[0] == "refused"
    write_model(project, "adapted", 10)
    outcome, reasons = promote(project)
    assert (outcome, "so they are no references" in reasons) == ("promoted", True)


class Killed(BaseException):
    pass


def killed_at(write, action, monkeypatch):
    """Whether `action` was stopped. From the given write on, none takes effect, as if the process had died."""
    writes = count(1)

    def dying(function):
        def call(*arguments, **options):
            if "models" in str(arguments[0]) and next(writes) >= write:
                raise Killed
            return function(*arguments, **options)

        return call

    with monkeypatch.context() as patched:
        for name in ("replace", "rename", "unlink", "symlink_to"):
            patched.setattr(Path, name, dying(getattr(Path, name)))
        patched.setattr(shutil, "rmtree", dying(shutil.rmtree))
        try:
            action()
        except Killed:
            return True
    return False


def state_of(releases):
    names = sorted(path.name for path in releases.layout.releases.glob("[0-9]*"))
    return names, releases.serving.name, [(event.outcome, event.release) for event in releases.history]


def test_a_promotion_survives_a_kill_at_each_write(project, monkeypatch):
    releases = Releases(project.layout)
    write_logs(project, range(40))
    for write in count(1):
        was_killed = killed_at(write, lambda: promote(project), monkeypatch)
        assert bool(releases.serving) == bool(releases.history)
        assert promote(project)[0] == "promoted"
        assert state_of(releases) == (["0001", "0002"], "0002", [("promoted", "0002")])
        assert releases.roll_back().name == "0001"
        if not was_killed:
            break
        shutil.rmtree(project.layout.releases)
        project.layout.serving_model.unlink()
    assert write > 10


def test_a_rollback_survives_a_kill_at_each_write(project, monkeypatch, tmp_path):
    releases = Releases(project.layout)
    for tokens in (20, 10):
        write_model(project, "adapted", tokens)
        promote(project)
    before = shutil.copytree(project.layout.models, tmp_path / "before", symlinks=True)
    events = [("promoted", "0002"), ("promoted", "0003"), ("rolled back", "0002")]
    for write in count(1):
        was_killed = killed_at(write, releases.roll_back, monkeypatch)
        assert releases.history[-1].release == releases.serving.name
        if was_killed:
            releases.roll_back()
        assert state_of(releases) == (["0001", "0002", "0003"], "0002", events)
        if not was_killed:
            break
        shutil.rmtree(project.layout.models)
        shutil.copytree(before, project.layout.models, symlinks=True)
    assert write > 5
