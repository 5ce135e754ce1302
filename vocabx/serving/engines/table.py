"""The values of `serve.engine`. Each serves one model for the length of a `with` block."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from vocabx.config.sections.serving import Serve
from vocabx.serving.engines import llama_cpp, openai_api, vllm
from vocabx.serving.engines.in_process import InProcess
from vocabx.serving.exchange import Engine, Served

ENGINES: dict[str, Callable[[Served, Serve], AbstractContextManager[Engine]]] = {
    "transformers": lambda served, _: nullcontext(InProcess(served.folder)),
    "llama.cpp": llama_cpp.serving,
    "vllm": vllm.serving,
    "openai": openai_api.serving_elsewhere,
}
