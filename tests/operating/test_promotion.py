"""The parts of a scheduled run: intake, the verdict, and releases."""

import errno
import shutil

import polars as pl
import pytest

from tests import forms, samples
from vocabx import VocabxError
from vocabx.config.layout import Layout
from vocabx.config.params import Params
from vocabx.config.sections.corpus import Corpus, Sample
from vocabx.config.settings import make_params
from vocabx.corpus.held_out import held_out, requests_of, trained_on
from vocabx.corpus.readers.logs import LogReader
from vocabx.corpus.shards import write_splits
from vocabx.corpus.splits import Splits, digest
from vocabx.evaluation.results import Benchmark, Cost, Estimate, Flips, Scores, Timing, Tokens
from vocabx.evaluation.verdict import judge
from vocabx.model.identity import identity_of
from vocabx.operating.intake import take_in
from vocabx.operating.releases import Event, ReleaseRecord, Releases


def test_intake_copies_each_record_once_as_logs_grow_and_rotate(tmp_path):
    for name in ("source", "logs"):
        (tmp_path / name).mkdir()
    records = list(samples.essays(30))
    live = tmp_path / "source/live.jsonl"
    params = make_params({"corpus.path": str(tmp_path / "logs"), "schedule.source": str(tmp_path / "source")})
    shutil.copy(samples.write_log(live, records[:10]), tmp_path / "logs")
    assert (take_in(params), len(list((tmp_path / "logs").iterdir()))) == (0, 1)
    samples.write_log(live, records[:20], records[:1])
    assert (take_in(params), take_in(params)) == (11, 0)
    live.rename(live.with_suffix(".jsonl.1"))
    forms.write(live.parent, "log.parquet", "sharegpt", records[20:])
    assert take_in(params) == 10
    live.with_suffix(".jsonl.1").unlink()
    live.write_text('{"text": "whole"}\n{"text": "half wri')
    with pytest.raises(VocabxError, match=r"live\.jsonl, line 2"):
        take_in(params)
    reader = LogReader(params.corpus)
    stored = [entry.conversation.answer for entry in reader.entries(reader.files().train)]
    assert sorted(stored) == sorted(forms.parts(record)[2] for record in records + records[:1])


def test_intake_keeps_older_logs_of_another_kind_and_takes_an_empty_source(tmp_path):
    for name in ("source", "logs"):
        (tmp_path / name).mkdir()
    settings = {"corpus.path": str(tmp_path / "logs"), "schedule.source": str(tmp_path / "source")}
    params = make_params(settings | {"corpus.answer_column": "out.text", "corpus.skip_share": 0.5})
    samples.write_log(tmp_path / "logs/old.json", [{"note": "first"}, {"out": {"text": "old"}}])
    assert take_in(params) == 0
    samples.write_log(tmp_path / "source/new.jsonl", [{"out": {"text": "new"}}])
    assert take_in(params) == 1
    reader = LogReader(params.corpus)
    assert {entry.conversation.answer for entry in reader.entries(reader.files().train)} == {"old", "new"}


def scores(low, high, level=50):
    difference = (low + high) / 2
    return Scores(adapted=level + difference, control=level, difference=difference, interval=(low, high))


def details(cut=(20, 30), main=(-1, 3), other=(-5, 5), requests=100, level=50, written=20, **more):
    fields = {
        "quality": {"exact_match": scores(*main, level), "valid_json": scores(*other)},
        "timing": {"adapted": Timing.model_construct(requests=requests)},
        "cost": Cost.model_construct(cut=sum(cut) / 2, interval=cut),
        "tokens": {"adapted": Tokens(prompt=10, answer=written), "control": Tokens(prompt=10, answer=40)},
    }
    return Benchmark.model_construct(requests=requests, **fields | more)


def estimate(low, high, basis="exact_match"):
    return Estimate(basis=basis, difference=(low + high) / 2, interval=(low, high), differing=30, near_ties=20)


LOST, KEPT = estimate(-9, -3), estimate(-1, 0)
PROSE = {"chrf": scores(-1, 1)}
SOUND_PROSE = {"estimate": estimate(-1, 0, "prose"), "quality": PROSE}
PRUNED = {"vocab_size": {"adapted": 100, "control": 1000}, "head_share": 0.2}


@pytest.mark.parametrize(
    ("change", "passes", "why"),
    [
        ({}, True, "rules out a loss of more than 2 points"),
        ({"cut": (-1, 30)}, False, "does not show a saving"),
        ({"main": (-2.1, 9)}, False, "does not rule out a loss"),
        ({"main": (-4, 4)}, False, "about 400 requests would decide it"),
        ({"main": (-9, -3)}, False, "is a loss of more than"),
        ({"main": (-9, -3)}, False, "`vocabx frontier` finds a safer point"),
        ({"other": (-7.5, 2.5)}, False, "valid JSON"),
        ({"other": (-1.5, -0.1)}, False, "More answers are not JSON"),
        ({"stopping": scores(-1.5, -0.1, 100)}, False, "More answers never stop: 0.8% against 0.0%"),
        ({"level": 0, "main": (0, 0)}, False, "no answer is right"),
        ({"requests": 29}, False, "Too few requests"),
        ({"written": 39.9}, False, "the tokens explain a cut of 0.2%"),
        ({"written": 40} | PRUNED, True, "cost cut is 25.0%"),
        ({"flips": Flips(right_to_wrong=4, wrong_to_right=5)}, True, "4 answers went from right to wrong, and 5"),
        ({"valid_code": scores(-6, -4)}, False, "More answers do not parse"),
        ({"estimate": LOST}, True, "Quality by exact match"),
        ({"estimate": LOST, "references": False}, False, "estimated to change by -6.0"),
        ({"estimate": KEPT, "references": False, "main": (-30, -20)}, True, "20 of them at near ties"),
        ({"estimate": estimate(-9, -3, "worst_case"), "references": False}, False, "cannot tell a loss"),
        ({"references": False}, False, "An earlier vocabx"),
        ({"estimate": estimate(-9, -3, "prose"), "quality": PROSE}, False, "the share of sound answers"),
        (SOUND_PROSE, True, "Quality by chrF"),
        (SOUND_PROSE | {"coverage": scores(-6, -4)}, False, "45.0% of its words against 50.0%"),
        (SOUND_PROSE | {"coverage": scores(-1.5, -0.1)}, True, "Quality by chrF"),
        (SOUND_PROSE | {"coverage": scores(-6, 1)}, True, "Quality by chrF"),
        (SOUND_PROSE | {"names_kept": scores(-6, -4)}, False, "lack a name or number"),
        ({"estimate": LOST, "quality": {"own": scores(-1, 1)} | PROSE}, True, "Quality by your metric"),
        ({"references": False, "quality": {"own": scores(-1, 1), "chrf": scores(-9, -7)}}, True, "your metric"),
    ],
)
def test_the_verdict(change, passes, why):
    verdict = judge(details(**change), Params())
    assert verdict.passes == passes
    assert why in " ".join(verdict.reasons)


def test_new_traffic_is_scored_beside_a_large_test_file_and_a_retry_only_once(tmp_path):
    (tmp_path / "logs").mkdir()
    retried = [samples.chat("Once", answer) for answer in "ab"]
    samples.write_log(tmp_path / "logs/test.jsonl", samples.essays(100), retried)
    samples.write_log(tmp_path / "logs/train.jsonl", samples.tickets(200))
    write_splits(LogReader(Corpus(path=str(tmp_path / "logs"))), None, Sample(validation_share=0.2), tmp_path)
    splits = Splits(tmp_path)
    validation = [digest(conversation.request) for conversation in splits.conversations("validation")]
    chosen = [digest(record.conversation.request) for record in held_out(splits, set(), old=validation[:-5])]
    assert set(validation[-5:]) <= set(chosen[:10])
    assert len(chosen) == len(set(chosen)) == 101 + len(validation)


def test_no_request_that_either_model_trained_on_is_judged(first_run):
    splits = Splits(Layout(first_run[0]).splits)
    tested = [record.conversation for record in splits.records("test")]
    excluded = trained_on(requests_of(splits)) | {digest(tested[0].request)}
    assert len(excluded) == splits.size("train") + 1
    assert [record.conversation for record in held_out(splits, excluded)] == tested[1:]


PROMOTED = Event(outcome="promoted", reasons=[])


def record(previous):
    return ReleaseRecord(time="", previous=previous, reasons=[])


@pytest.fixture
def releases(tmp_path):
    """The second of two releases is serving."""
    releases = Releases(Layout(tmp_path))
    previous = None
    (tmp_path / "model").mkdir()
    (tmp_path / "model/tokenizer.json").write_text("{}")
    for weights in ("first", "second"):
        (tmp_path / "model/model.safetensors").write_text(weights)
        release = releases.add(tmp_path / "model", pl.DataFrame({"request": [1]}), record(previous))
        releases.promote(release, releases.serving, PROMOTED)
        previous = release.name
    return releases


def served(releases):
    return (releases.layout.serving_model / "model.safetensors").read_text()


def test_the_first_release_is_the_baseline_until_it_is_deleted(releases):
    assert releases.first.name == "0001"
    shutil.rmtree(releases.first.folder)
    assert releases.first is None


def test_a_rollback_goes_one_release_back(releases):
    assert (served(releases), releases.roll_back().name, served(releases)) == ("second", "0001", "first")
    with pytest.raises(VocabxError, match="none to go back to"):
        releases.roll_back()
    assert [event.outcome for event in releases.history] == ["promoted", "promoted", "rolled back"]


def test_a_rollback_during_the_gate_is_not_undone(releases, tmp_path):
    judged_against = releases.serving
    third = releases.add(tmp_path / "model", pl.DataFrame({"request": [1]}), record(None))
    releases.roll_back()
    with pytest.raises(VocabxError, match="changed while"):
        releases.promote(third, judged_against, PROMOTED)
    assert served(releases) == "first"


def test_a_full_disk_leaves_no_half_release(releases, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pl.DataFrame, "write_parquet", full)
    with pytest.raises(OSError, match="No space"):
        releases.add(tmp_path / "model", pl.DataFrame(), record(None))
    assert [path.name for path in sorted(releases.layout.releases.iterdir()) if path.is_dir()] == ["0001", "0002"]
    assert served(releases) == "second"


def test_the_verdict_on_a_model_is_the_last_on_those_very_weights(releases, tmp_path):
    model = tmp_path / "model"
    assert releases.verdict_on(model).release == "0002"  # as an older history has it, without digests
    (model / "model.safetensors").write_text("third")
    assert releases.verdict_on(model) is None
    releases.refuse(Event(outcome="refused", reasons=["Worse."], model=identity_of(model)))
    assert releases.verdict_on(model).reasons == ["Worse."]
    assert releases.verdict_on(releases.layout.serving_model).outcome == "promoted"
