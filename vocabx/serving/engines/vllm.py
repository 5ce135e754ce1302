"""The vLLM engine. On a GPU, each server has all of its memory in turn, while the others sleep."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import httpx

from vocabx.common.hardware import describe_hardware
from vocabx.config.sections.serving import Serve
from vocabx.serving.engines.client import connected
from vocabx.serving.engines.openai_api import Completions
from vocabx.serving.engines.process import Server, running
from vocabx.serving.engines.programs import find_program
from vocabx.serving.exchange import Engine, Served
from vocabx.tokenizer.codec import Codec

QUIET = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "VLLM_HOST_IP": "127.0.0.1", "VLLM_API_KEY": ""}
SLEEPING = {"VLLM_SERVER_DEV_MODE": "1"}  # which adds /sleep and /wake_up
# A sleeping server keeps a little memory. On a CPU none can sleep, and up to three run at once.
GPU_SHARE = "0.8"
CPU_SHARE = "0.25"
_awake: list[Server] = []  # the one that holds the GPU, if any


@contextmanager
def serving(served: Served, options: Serve) -> Iterator[Engine]:
    on_gpu = bool(describe_hardware()["gpus"])
    command = [
        *(find_program(options), "serve", str(served.folder.resolve())),
        *("--served-model-name", served.side, "--max-model-len", str(served.positions), "--generation-config", "vllm"),
        *("--gpu-memory-utilization", *((GPU_SHARE, "--enable-sleep-mode") if on_gpu else (CPU_SHARE,))),
        "--enable-prefix-caching" if options.prefix_cache else "--no-enable-prefix-caching",
        *options.arguments_of(served.side),
    ]
    ask = Completions(Codec(served.folder), served.side, send_ids=not served.as_text, stream=not served.as_text)
    slots = max(options.concurrency, options.batch_size)
    _hand_gpu_to(None, options.start_seconds)
    with (
        running(command, QUIET | (SLEEPING if on_gpu else {}), options.start_seconds) as server,
        connected(ask, server, slots, options.timeout_seconds, path="/v1") as engine,
    ):
        if on_gpu:
            _awake.append(server)
            engine.wake = partial(_hand_gpu_to, server, options.start_seconds)
        try:
            yield engine
        finally:
            _awake[:] = [other for other in _awake if other != server]


def _hand_gpu_to(server: Server | None, seconds: float) -> bool:
    """Whether it had to."""
    if server in _awake:
        return False
    for other in _awake:
        _post(other, "sleep?level=1", seconds)
    if server:
        _post(server, "wake_up", seconds)
    _awake[:] = [server] if server else []
    return True


def _post(server: Server, path: str, seconds: float) -> None:
    try:
        httpx.post(f"{server.url}/{path}", timeout=seconds, trust_env=False).raise_for_status()
    except httpx.HTTPError as error:
        raise server.error(f"failed at /{path} ({type(error).__name__})") from None
