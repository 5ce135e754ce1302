import json
import os
import pickle
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

import vocabx
from tests import commands, samples, tiny
from vocabx.common import environment
from vocabx.tokenizer.base import Base

os.environ |= {
    "HF_ASSETS_CACHE": (ASSETS := tempfile.TemporaryDirectory(prefix="vocabx-assets-")).name,
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}
environment.spare_collections()
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

REAL = os.environ.get("VOCABX_TOKENIZERS")


def real(*families):
    return [f"real-{family}" for family in families if REAL and Path(REAL, family).is_dir()]


def base_named(name, folder):
    if name.startswith("real-"):
        return Base(str(Path(REAL, name.removeprefix("real-"))))
    return Base(str(tiny.write_tokenizer(name, folder)))


BASES = [*tiny.FAMILIES, *real(*tiny.FAMILIES)]


def pytest_collection_modifyitems(items):
    for item in items:
        if "first_run" in item.fixturenames or "real-" in item.name:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", params=BASES)
def base(request, tmp_path_factory):
    """Each family's tokenizer: the tiny one, and the real one if VOCABX_TOKENIZERS holds it."""
    return base_named(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture(autouse=True)
def one_thread():
    """numba's start sets OpenMP's threads for torch too, and two workers with two each crawl."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


@pytest.fixture(scope="session")
def qwen(tmp_path_factory):
    return tiny.write_tokenizer("qwen3", tmp_path_factory.mktemp("qwen"))


@pytest.fixture(scope="session")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    return {
        "tickets": samples.write_log(folder / "tickets.jsonl", samples.tickets(200)),
        "essays": samples.write_log(folder / "essays.jsonl", samples.essays(200)),
        "mixed": samples.write_log(
            folder / "mixed.jsonl", samples.tickets(100), samples.essays(80), samples.passages(80)
        ),
    }


@pytest.fixture(scope="session")
def built(logs, tmp_path_factory):
    """Build a tokenizer folder, once for each set of arguments. Write `select.prune` as `select__prune`."""

    @cache
    def build(model, corpus, **settings):
        out = tmp_path_factory.mktemp("built")
        changes = {key.replace("__", "."): list(v) if isinstance(v, tuple) else v for key, v in settings.items()}
        vocabx.build(logs[corpus], model=model, out=out, settings={"select.new_tokens": 150, **changes})
        return out

    return build


@pytest.fixture(scope="session")
def teach_tiny(tmp_path_factory):
    """Fine-tune a tiny model on some records, and save it as transformers 5 does."""

    def taught(records):
        from transformers import AutoTokenizer

        from vocabx.config.sections.training import Finetune
        from vocabx.model.load import load_model
        from vocabx.tokenizer.codec import Codec
        from vocabx.training.finetune import train
        from vocabx.training.packing import Example

        start = tiny.write_model("smollm2", tmp_path_factory.mktemp("start"))
        conversations = list(samples.read_log(samples.write_log(start / "log.jsonl", records)))
        examples = [Example(prompt, answer) for prompt, answer in Codec(start).examples(conversations)]
        model = load_model(start)
        list(train(model, examples, [], Finetune(epochs=5, learning_rate=0.005, embedding_rate=0.005)))
        folder = tmp_path_factory.mktemp("served")
        model.save_pretrained(folder)
        AutoTokenizer.from_pretrained(start).save_pretrained(folder)
        assert "Digits" not in (folder / "tokenizer.json").read_text()
        return folder

    return taught


@pytest.fixture(scope="session")
def served(teach_tiny):
    return teach_tiny(samples.routed(600, 0))


TINY = {
    "sample.test_share": 0.2,
    "select.new_tokens": 40,
    "protect.decisions": "auto",
    "distill.epochs": 2,
    "distill.batch_size": 8,
    "select.risk_weight": 1.0,
    "finetune.epochs": 4,
    "finetune.learning_rate": 0.005,
    "finetune.embedding_rate": 0.005,
    "promote.tolerance": 20,  # on so few requests, the labels of these logs are noise
    "promote.min_requests": 10,
}


def init_and_run(folder):
    log = samples.write_log(folder / "tickets.jsonl", samples.tickets(300, system=samples.HOSTILE, learnable=True))
    settings = [f"--set={key}={json.dumps(value)}" for key, value in TINY.items()]
    tiny.write_model("smollm2", folder / "tiny")
    commands.ran(commands.vocabx("init", "my project", "--data", log.name, "--model", "tiny", *settings, cwd=folder))
    run = commands.vocabx("run", cwd=folder / "my project")
    commands.ran(run)
    commands.commit(folder / "my project")
    return run


@pytest.fixture(scope="session")
def first_run(tmp_path_factory):
    """A project that `vocabx init` made, with a tiny model, after `vocabx run`; and that run's output."""
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:  # one worker makes it for all
        shared = shared.parent
    folder = shared / "user"
    saved_run = shared / "first-run.pickle"
    with FileLock(shared / "first-run.lock"):
        if not saved_run.exists():
            folder.mkdir()
            saved_run.write_bytes(pickle.dumps(init_and_run(folder)))
    return folder / "my project", pickle.loads(saved_run.read_bytes())


@pytest.fixture
def project(first_run, tmp_path):
    return shutil.copytree(first_run[0], tmp_path / "project")
