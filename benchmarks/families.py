"""Take a tiny model of each current family through `init --served`, `run` and `export`, and check it on llama.cpp.

A random model never ends an answer, so each is first taught a trivial task. Run it as `python -m benchmarks.families`.
"""

import json
import random
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import torch
import typer

from benchmarks.logs import write_chats
from tests import families
from vocabx.corpus.conversation import Conversation, Message
from vocabx.model.classes import load_whole
from vocabx.model.load import save_weights
from vocabx.serving.engines.process import running
from vocabx.tokenizer.codec import Codec

COLOURS = ("red", "green", "blue")
THINGS = ("stone", "window", "river", "garden", "paper")
RECORDS = 400
BATCH_SIZE = 8
LEARNING_RATE = 3e-3
IGNORED_LABEL = -100
START_SECONDS = 60
SETTINGS = {"sample.test_share": 0.2, "select.new_tokens": 30, "serve.timed_requests": 10}


def conversations(count: int) -> list[Conversation]:
    """The answer names the request's colour, in JSON."""
    draw = random.Random(0)
    made = []
    for number in range(count):
        colour = draw.choice(COLOURS)
        request = f"{number}: the {draw.choice(THINGS)} is {colour}"
        made.append(Conversation((Message("user", request),), json.dumps({"colour": colour, "checked": True})))
    return made


def teach(folder: Path, logged: list[Conversation], steps: int) -> float:
    """In place. Returns the last step's loss."""
    model = load_whole(folder).train()
    examples = Codec(folder).examples(logged)
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE)
    draw = random.Random(0)
    for _ in range(steps):
        batch = draw.sample(examples, BATCH_SIZE)
        ids = [torch.tensor(prompt + answer) for prompt, answer in batch]
        labels = [torch.tensor([IGNORED_LABEL] * len(prompt) + answer) for prompt, answer in batch]
        loss = model(
            torch.nn.utils.rnn.pad_sequence(ids, batch_first=True),
            labels=torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=IGNORED_LABEL),
            use_cache=False,
        ).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    save_weights(model, folder)
    return float(loss.detach())


def vocabx(folder: Path, *arguments: str) -> str:
    """Its output. Raises CalledProcessError."""
    command = [sys.executable, "-m", "vocabx", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def take_through(family: str, folder: Path, steps: int) -> str:
    logged = conversations(RECORDS)
    loss = teach(families.write_model(family, folder / "served"), logged, steps)
    write_chats(folder / "log.jsonl", logged)
    settings = [f"--set={key}={value}" for key, value in SETTINGS.items()]
    vocabx(folder, "init", "project", "--data", "log.jsonl", "--served", "served", *settings)
    project = folder / "project"
    vocabx(project, "run")
    # By name, since so small a model's saving is lost in the timing's noise, and the gate would refuse it.
    exported = vocabx(project, "export", "models/adapted", "--out", str(folder / "gguf")).splitlines()
    commands = dict(line.split(": ", 1) for line in exported if line.startswith(("llama.cpp:", "vLLM:", "Ollama:")))
    with running([*shlex.split(commands["llama.cpp"]), "--threads", "1"], {}, START_SECONDS) as server:
        checked = vocabx(project, "export", "models/adapted", "--check", server.url).strip()
    metrics = json.loads((project / "reports/metrics.json").read_bytes())
    tokens = f"{metrics['control_answer_tokens']:.1f} to {metrics['answer_tokens']:.1f} tokens an answer"
    return f"taught to a loss of {loss:.3f}; {tokens}; commands for {', '.join(commands)}. {checked}"


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Families; by default all.")] = None,
    steps: int = 80,
    keep: Annotated[Path | None, typer.Option(help="A new folder in which to keep the projects.")] = None,
) -> None:
    failed = False
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        for family in names or families.FAMILIES:
            started = time.perf_counter()
            try:
                result = take_through(family, (keep or Path(scratch)).resolve() / family, steps)
            except subprocess.CalledProcessError as error:
                failed = True
                result = f"`{shlex.join(error.cmd[2:])}` failed:\n{error.stdout[-1000:]}{error.stderr[-2000:]}"
            print(f"{family} ({time.perf_counter() - started:.0f} s): {result}", flush=True)
    raise typer.Exit(failed)


if __name__ == "__main__":
    typer.run(main)
