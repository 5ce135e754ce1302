"""The command that serves a model on each engine."""

import shlex
from pathlib import Path

from vocabx.serving.gguf.file import IDS_ONLY_SUFFIX

DRAFTED_TOKENS = 4


def drafting_arguments(drafter: Path) -> list[str]:
    return ["--model-draft", str(drafter), "--spec-type", "draft-dflash", "--spec-draft-n-max", str(DRAFTED_TOKENS)]


def serving_commands(model: Path, file: Path, drafter: Path | None = None) -> dict[str, str]:
    """`file` and `drafter` are GGUF files."""
    llama = ["llama-server", "--model", str(file), *(drafting_arguments(drafter) if drafter else ())]
    commands = {"llama.cpp": llama, "vLLM": ["vllm", "serve", str(model), "--host", "127.0.0.1"]}
    if file.name.endswith(IDS_ONLY_SUFFIX):
        llama += ["--no-jinja", "--chat-template", "chatml"]
    else:
        commands["Ollama"] = ["ollama", "create", file.stem, "--file", str(file.with_suffix(".Modelfile"))]
    return {engine: shlex.join(command) for engine, command in commands.items()}
