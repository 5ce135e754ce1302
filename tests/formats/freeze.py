"""How format2.tar.xz to format5.tar.xz were made. They stand for stored work, so never make them with later code.

In a checkout of the format's commit: NUMBA_DISABLE_JIT=1 PYTHONPATH=. python -P freeze.py OUT
Format 2 is ea2a954, 3 is 4df2bdb, 4 is f7f3939, and 5 is 858612b. DVC and the stages run in this process, to save time.
"""

import io
import json
import os
import random
import sys
import tarfile
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import dvc.cli

from tests import samples, tiny, token_clock
from vocabx import cli, stages
from vocabx.config.settings import Params
from vocabx.operating import init, pipeline

SMALL = {"sample.test_share": 0.25, "select.new_tokens": 12, "serve.timed_requests": 8}
SMALL |= {"promote.tolerance": 100, "promote.min_requests": 10}
LABELS = {"finetune.epochs": 6, "finetune.learning_rate": 0.01, "finetune.embedding_rate": 0.01}
TEACHER = {"distill.epochs": 5, "distill.learning_rate": 0.004, "distill.new_row_rate": 0.02}
CHOSEN = {
    2: SMALL | LABELS | {"protect.patterns": ["Ticket"]},
    3: SMALL | LABELS | TEACHER | {"corpus.turns": "last"},
    4: SMALL | LABELS | {"finetune.objective": "labels", "mine.sentences": False},
    5: SMALL | TEACHER | {"model.served": True, "select.risk_weight": 5.0},
}
PROMPT = "Ticket 7 about billing"
LEFT_OUT = (".git", ".dvc/cache", ".dvc/tmp", "models/resized")  # DVC makes them again


def tickets(count):
    draw = random.Random(0)
    for number in range(count):
        topic = draw.choice(("billing", "delivery", "returns"))
        yield samples.chat(f"Ticket {number} about {topic}", json.dumps({"version": "v2", "topic": topic}))


def fine_tune(folder, log):
    from vocabx.config.params import Finetune
    from vocabx.model.load import load_model
    from vocabx.tokenizer.codec import Codec
    from vocabx.training.finetune import train
    from vocabx.training.packing import Example

    model = load_model(folder)
    examples = [Example(*pair) for pair in Codec(folder).examples(list(samples.read_log(log)))]
    list(train(model, examples, [], Finetune(epochs=6, learning_rate=0.01, embedding_rate=0.01)))
    model.save_pretrained(folder)


def run_dvc(*arguments, log=None, folder=None):
    return dvc.cli.main(["--cd", str(folder or "."), *arguments])


def run_stage(executable, command, **options):
    _, _, module, *arguments = command.split()
    with patch("sys.argv", [module, *arguments]):
        stages.run_stage(module.removeprefix("stages.").replace("_", "-"))


def vocabx(*arguments):
    assert not cli.app(list(map(str, arguments)), standalone_mode=False)


def freeze(scratch, out):
    chosen = CHOSEN[Params().format]
    project = scratch / "project"
    log = samples.write_log(scratch / "tickets.jsonl", tickets(100))
    base = tiny.write_model("smollm2", project / "base", hidden_size=32, intermediate_size=32, head_dim=8)
    if chosen.get("model.served"):
        fine_tune(base, log)
    init.create(project, log, str(base), chosen)
    os.chdir(project)
    vocabx("run", "--set=model.name=base", "--set=schedule.source=null")
    vocabx("promote")
    with redirect_stdout(io.StringIO()) as answer:
        vocabx("generate", "--model=models/serving", PROMPT)
    (project / "answers.json").write_text(json.dumps({"release": answer.getvalue()}))

    def kept(entry):
        name = entry.name.removeprefix("project/")
        return None if name in LEFT_OUT or "__pycache__" in name else entry.replace(mtime=0, deep=False)

    with tarfile.open(out, "w:xz") as archive:
        archive.add(project, "project", filter=kept)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(pipeline, "dvc", run_dvc),
        patch.object(init, "dvc", run_dvc),
        patch("dvc.stage.run._run", run_stage),
        patch.object(token_clock.timing, "timed", token_clock.timed),
    ):
        freeze(Path(folder), Path(sys.argv[1]).resolve())
