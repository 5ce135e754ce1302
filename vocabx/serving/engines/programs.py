"""Find the server program of an engine."""

import shutil
from pathlib import Path

from vocabx.common.errors import VocabxError
from vocabx.config.sections.serving import Serve

PROGRAMS = {
    "llama.cpp": ("llama-server", "conda install -c conda-forge llama.cpp"),
    "vllm": ("vllm", "pipx install vllm"),  # apart, since it pins a torch of its own
}


def find_quantiser(server: str | None) -> str:
    beside = server and shutil.which(Path(server).expanduser().with_name("llama-quantize"))
    found = beside or shutil.which("llama-quantize")
    if found:
        return str(Path(found).absolute())
    raise VocabxError(f"this precision needs llama-quantize on PATH; `{PROGRAMS['llama.cpp'][1]}`, or choose q4_0")


def find_program(options: Serve) -> str:
    name, install = PROGRAMS[options.engine]
    found = shutil.which(Path(options.program).expanduser() if options.program else name)
    if found:
        return str(Path(found).absolute())
    missing = f"serve.program, {options.program}, is not a program" if options.program else f"{name} is not on PATH"
    raise VocabxError(f"{missing}; install it with `{install}`, or set serve.program to where {name} is")
