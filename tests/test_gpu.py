"""`make gpu`, on a CPU with a tiny shape."""

import os
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from benchmarks.gpu.distilling import Body
from vocabx.config.sections.training import Finetune

# The command runs twice in one process, since the imports take most of the time.
PROGRAM = """
from tests import bare

bare.hide_other_packages()
for name in "pydantic", "polars", "dvc", "prefect", "numba", "sklearn":
    try:
        __import__(name)
    except ImportError:
        continue
    raise SystemExit(f"{name} is not hidden")

import torch

from benchmarks.gpu import __main__ as command, distilling
from vocabx.distill import teacher, warm_start
from vocabx.training.checkpoint import Checkpoint

warm_start.STEPS = 20
device = torch.device("cpu", 0)  # a CPU that can be told from the reference's
command.best_device = lambda: device
print("status", command.main(["--tiny"]))
print("WITH FAULTS")


def with_wrong_attention(load_model):
    def load(folder, **options):
        model = load_model(folder, **options)
        if options["device"] == device:
            model.model.layers[0].self_attn.scaling *= 2
        return model

    return load


def load_weights_alone(self, weights, optimizer, load=Checkpoint.load):
    losses = load(self, weights, optimizer)
    optimizer.state.clear()
    return losses


teacher.load_model = with_wrong_attention(teacher.load_model)
distilling.load_model = with_wrong_attention(distilling.load_model)
Checkpoint.load = load_weights_alone
command.Benchmark.distillation = lambda *_: []
print("status", command.main(["--tiny"]))
"""


@pytest.mark.slow
def test_it_runs_with_torch_transformers_and_peft_alone_and_its_checks_can_fail():
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    root = Path(__file__).parents[1]
    ran = subprocess.run([sys.executable, "-c", PROGRAM], cwd=root, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    sound, faulty = ran.stdout.split("WITH FAULTS")

    assert "status 0" in sound
    assert "FAILED" not in sound
    for name in ("teacher, scoring", "lora", "lora with checkpointing", "full", "full with checkpointing"):
        assert re.search(rf"^{name}: [\d,]+ of the teacher's tokens/s, \d+% of the peak", sound, re.MULTILINE), name
    assert len(re.findall(r"peak memory [\d.]+ GB.*predicted [\d.]+ GB", sound)) == 4
    assert re.findall(r"^ +(\d+)(?: +[\d.,]+){4}$", sound, re.MULTILINE) == ["1", "4"]

    assert "status 1" in faulty
    for name in ("teacher:", "greedy decoding:", "lora:", "full:", "lora, resumed:", "full, resumed:"):
        assert f"FAILED  {name}" in faulty


def test_it_trains_with_the_defaults_of_the_params():
    body = asdict(Body("lora"))
    assert body == Finetune(mode="lora", sharded=False).model_dump(include=set(body))
