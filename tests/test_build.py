"""`vocabx build` and `vocabx.build`: reproducible wherever the work runs, and clear about bad input."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from tokenizers import Tokenizer, models

import vocabx
from tests import commands, samples, tiny

SHARDED = {"sample.shard_megabytes": 0.02, "select.new_tokens": 150}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def sharded(qwen, logs, tmp_path_factory):
    """A build from several shards, all in this process."""
    out = tmp_path_factory.mktemp("sharded")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("VOCABX_WORKERS", "1")
        vocabx.build(logs["mixed"], model=qwen, out=out, settings=SHARDED)
    return out


@pytest.mark.slow
def test_build_needs_neither_torch_nor_dvc_and_prints_the_saving(qwen, logs, tmp_path):
    run = commands.vocabx(
        "build", logs["tickets"], "--model", qwen, "--out", "out", cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1"
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "tokenizers" in imported
    assert not imported & {"torch", "dvc", "prefect"}
    cut = json.loads((tmp_path / "out/vocabulary.json").read_bytes())["predicted_cost_cut"]
    assert f"Predicted cost cut {cut:.1f}%" in run.stdout


@pytest.mark.slow
def test_a_script_with_workers_needs_no_main_guard_and_gives_the_bytes_of_one_process(qwen, logs, sharded, tmp_path):
    """The script has another hash seed than this process, too."""
    call = f"vocabx.build({str(logs['mixed'])!r}, model={str(qwen)!r}, out='out', settings={SHARDED})"
    (tmp_path / "script.py").write_text(f"import vocabx\nprint('begun')\n{call}\n")
    hash_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    environment = os.environ | {"VOCABX_WORKERS": "2", "PYTHONHASHSEED": hash_seed}
    run = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("begun") == 1
    assert contents(tmp_path / "out") == contents(sharded)


def test_a_shard_split_in_parts_gives_the_same_bytes(qwen, logs, tmp_path, monkeypatch):
    monkeypatch.setenv("VOCABX_WORKERS", "1")
    settings = SHARDED | {"protect.decisions": "auto", "protect.copies": True}
    vocabx.build(logs["mixed"], model=qwen, out=tmp_path / "whole", settings=settings)
    monkeypatch.setattr("vocabx.vocabulary.marking.PART_BYTES", 1000)
    vocabx.build(logs["mixed"], model=qwen, out=tmp_path / "parts", settings=settings)
    assert contents(tmp_path / "whole") == contents(tmp_path / "parts")


@pytest.mark.slow
def test_the_same_bytes_from_a_ray_cluster(qwen, logs, sharded, tmp_path, monkeypatch):
    import ray

    cluster = ray.init(
        "local", num_cpus=2, include_dashboard=False, object_store_memory=10**8, _node_ip_address="127.0.0.1"
    )
    try:
        monkeypatch.setenv("VOCABX_RAY_ADDRESS", cluster.address_info["address"])
        monkeypatch.setenv("VOCABX_WORKERS", "not read on a cluster")
        vocabx.build(logs["mixed"], model=qwen, out=tmp_path / "out", settings=SHARDED)
    finally:
        ray.shutdown()
    assert contents(tmp_path / "out") == contents(sharded)


def test_without_ray_the_message_says_how_to_get_it(qwen, logs, tmp_path, monkeypatch):
    monkeypatch.setenv("VOCABX_RAY_ADDRESS", "127.0.0.1:1")
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(vocabx.VocabxError, match="pip install"):
        vocabx.build(logs["tickets"], model=qwen, out=tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"select.new_token": 5}, "unknown key select.new_token; did you mean select.new_tokens"),
        ({"select.new_tokens": -1}, "select.new_tokens cannot be -1"),
        ({"select.new_tokens": 10, "select.macros": 11}, r"select.macros \(11\) is above select.new_tokens"),
        ({"select.method": "best"}, "select.method cannot be 'best'.*'vocabx'"),
        ({"select.min_records": 1000}, r"select.min_records is 1000, but fine-tuning sees only 1\d\d distinct"),
        ({"prices.answer": float("nan")}, "prices.answer cannot be nan"),
        ({"protect.decisions": "topic"}, r"protect.decisions cannot be 'topic'.*\[intent\]"),
    ],
)
def test_a_bad_setting_is_named(qwen, logs, tmp_path, settings, message):
    with pytest.raises(vocabx.VocabxError, match=message):
        vocabx.build(logs["tickets"], model=qwen, out=tmp_path, settings=settings)


@pytest.mark.parametrize(("num_records", "message"), [(0, "holds no records"), (4, "at least 10")])
def test_too_few_records_are_refused(qwen, tmp_path, num_records, message):
    log = samples.write_log(tmp_path / "log.jsonl", samples.essays(num_records))
    with pytest.raises(vocabx.VocabxError, match=f"log.jsonl.*{message}"):
        vocabx.build(log, model=qwen, out=tmp_path / "out")


def test_a_budget_below_the_missing_bytes_is_refused(logs, tmp_path):
    model = tiny.write_tokenizer("smollm2", tmp_path)
    with pytest.raises(vocabx.VocabxError, match="lacks 2 of the 256 bytes"):
        vocabx.build(logs["tickets"], model=model, out=tmp_path / "out", settings={"select.new_tokens": 1})


def test_neither_chats_nor_plain_text_need_a_template(logs, tmp_path):
    model = tiny.write_tokenizer("qwen3", tmp_path / "model")
    (model / "tokenizer_config.json").write_text('{"eos_token": "<|im_end|>"}')
    assert vocabx.build(logs["tickets"], model=model, out=tmp_path / "out").token_cut > 30
    plain = samples.write_log(tmp_path / "plain.jsonl", samples.passages(100))
    assert vocabx.build(plain, model=model, out=tmp_path / "out").token_cut > 50


def test_another_kind_of_tokenizer_is_refused_by_name(logs, tmp_path):
    Tokenizer(models.WordPiece({"[UNK]": 0})).save(str(tmp_path / "tokenizer.json"))
    with pytest.raises(vocabx.VocabxError, match=r"WordPiece.*not of a supported kind"):
        vocabx.build(logs["tickets"], model=tmp_path, out=tmp_path / "out")


def test_the_base_model_is_never_overwritten(qwen, logs):
    with pytest.raises(vocabx.VocabxError, match="name another folder"):
        vocabx.build(logs["tickets"], model=qwen, out=qwen)


@pytest.mark.parametrize(("fault", "message"), [("line", "log.jsonl, line 201"), ("model", "no/such-model")])
@pytest.mark.slow
def test_the_command_fails_with_one_message_and_loses_nothing(qwen, logs, built, tmp_path, fault, message):
    out = shutil.copytree(built(qwen, "tickets"), tmp_path / "out")
    (tmp_path / "log.jsonl").write_bytes(logs["tickets"].read_bytes() + b"oops")
    model = qwen if fault == "line" else "no/such-model"
    run = commands.vocabx("build", tmp_path / "log.jsonl", "--model", model, "--out", out)
    assert run.returncode == 1
    assert len(run.stderr.splitlines()) == 1
    assert message in run.stderr
    assert contents(out) == contents(built(qwen, "tickets"))
