"""The command that serves a model on each engine, decoding as it was judged."""

import json
import shlex
from pathlib import Path

from transformers import AutoConfig

from vocabx.model.generation import judged_temperature
from vocabx.serving.gguf.file import IDS_ONLY_SUFFIX
from vocabx.serving.support import LLAMA_CPP, OLLAMA, VLLM, engine_faults

DRAFTED_TOKENS = 4


def drafting_arguments(drafter: Path) -> list[str]:
    return ["--model-draft", str(drafter), "--spec-type", "draft-dflash", "--spec-draft-n-max", str(DRAFTED_TOKENS)]


def serving_commands(model: Path, file: Path | None, drafter: Path | None = None) -> dict[str, str]:
    """By engine, for those that give the model's own answers. `file` and `drafter` are GGUF files."""
    temperature = judged_temperature(model)
    commands = {}
    if file:
        llama = ["llama-server", "--model", str(file), "--temp", f"{temperature:g}"]
        if temperature:
            llama += ["--samplers", "temperature"]
        if drafter:
            llama += drafting_arguments(drafter)
        if file.name.endswith(IDS_ONLY_SUFFIX):
            llama += ["--no-jinja", "--chat-template", "chatml"]
        commands[LLAMA_CPP] = llama
    if VLLM not in engine_faults(AutoConfig.from_pretrained(model)):
        # The folder's generation config is set aside, since it may be the base's, with a repetition penalty.
        sampling = json.dumps({"temperature": temperature})
        commands[VLLM] = ["vllm", "serve", str(model), "--host", "127.0.0.1"]
        commands[VLLM] += ["--generation-config", "vllm", "--override-generation-config", sampling]
    if file and file.with_suffix(".Modelfile").is_file():
        commands[OLLAMA] = ["ollama", "create", file.stem, "--file", str(file.with_suffix(".Modelfile"))]
    return {engine: shlex.join(command) for engine, command in commands.items()}
