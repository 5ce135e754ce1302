"""The command that serves a model on each engine, decoding as it was judged."""

import json
import shlex
from pathlib import Path
from typing import NamedTuple

from transformers import AutoConfig

from vocabx.model.generation import judged_temperature
from vocabx.serving.gguf.file import IDS_ONLY_SUFFIX
from vocabx.serving.support import LLAMA_CPP, OLLAMA, VLLM, engine_faults

DRAFTED_TOKENS = 4


class DraftModel(NamedTuple):
    """A DFlash model, as each engine reads it."""

    file: Path  # GGUF
    folder: Path

    def arguments(self, engine: str) -> list[str]:
        if engine == VLLM:
            config = {"method": "dflash", "model": str(self.folder), "num_speculative_tokens": DRAFTED_TOKENS}
            return ["--speculative-config", json.dumps(config)]
        length = ["--spec-draft-n-max", str(DRAFTED_TOKENS)]
        return ["--model-draft", str(self.file), "--spec-type", "draft-dflash", *length]


def serving_commands(model: Path, file: Path | None, drafter: DraftModel | None = None) -> dict[str, str]:
    """By engine, for those that give the model's own answers. `file` is the model's GGUF file."""
    temperature = judged_temperature(model)
    commands = {}
    if file:
        llama = ["llama-server", "--model", str(file), "--temp", f"{temperature:g}"]
        if temperature:
            llama += ["--samplers", "temperature"]
        if drafter:
            llama += drafter.arguments(LLAMA_CPP)
        if file.name.endswith(IDS_ONLY_SUFFIX):
            llama += ["--no-jinja", "--chat-template", "chatml"]
        commands[LLAMA_CPP] = llama
    if VLLM not in engine_faults(AutoConfig.from_pretrained(model)):
        # The folder's generation config is set aside, since it may be the base's, with a repetition penalty.
        sampling = json.dumps({"temperature": temperature})
        commands[VLLM] = ["vllm", "serve", str(model), "--host", "127.0.0.1"]
        commands[VLLM] += ["--generation-config", "vllm", "--override-generation-config", sampling]
        if drafter:
            commands[VLLM] += drafter.arguments(VLLM)
    if file and file.with_suffix(".Modelfile").is_file():
        commands[OLLAMA] = ["ollama", "create", file.stem, "--file", str(file.with_suffix(".Modelfile"))]
    return {engine: shlex.join(command) for engine, command in commands.items()}
