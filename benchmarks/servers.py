"""What the benchmarks of servers share: a finished project, with some settings changed for this run alone."""

from collections.abc import Mapping
from pathlib import Path

from vocabx.config.layout import Layout
from vocabx.config.settings import load_params
from vocabx.stages.project import Project


def project_in(folder: Path, settings: Mapping[str, object]) -> Project:
    layout = Layout(folder)
    return Project(load_params(layout.params, settings), layout)


def on_llama_cpp(program: str | None, threads: int) -> dict[str, object]:
    return {"serve.engine": "llama.cpp", "serve.program": program, "serve.arguments": ["--threads", threads]}
