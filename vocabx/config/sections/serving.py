"""The params that say where cost and quality are measured."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import regex
from pydantic import AfterValidator, BeforeValidator, Field
from pydantic import model_validator as validator
from pydantic.types import PositiveFloat, PositiveInt

from vocabx.config.sections.base import Section, param

Concurrency = Annotated[int, Field(ge=1, le=256)]
Precision = Literal["f16", "bf16", "q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0"]
Engine = Literal["transformers", "llama.cpp", "vllm", "openai"]
SECRET_IN_PARAMS = "params are committed, so they cannot hold a key; put it in OPENAI_API_KEY"


def _function(name: str) -> str:
    if not regex.fullmatch(r"\w+(\.\w+)*:\w+", name):
        raise ValueError("write module:function, such as scoring:judge for the function judge in scoring.py")
    return name


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or not url.isprintable():
        raise ValueError("write an address such as http://127.0.0.1:8000/v1")
    if "@" in parts.netloc or parts.query:
        raise ValueError(SECRET_IN_PARAMS)
    return url


def _argument(value: Any) -> Any:
    if str(value).startswith(("--api-key", "--hf-token")):
        raise ValueError(SECRET_IN_PARAMS)
    return str(value) if isinstance(value, int | float) else value


Function = Annotated[str, AfterValidator(_function)]
Address = Annotated[str, AfterValidator(_address)]
Argument = Annotated[str, BeforeValidator(_argument)]


class Serve(Section):
    engine: Engine = param("transformers", "transformers, llama.cpp, vllm, or openai for servers that you run")
    split: Literal["test", "validation"] = param("test", "the held-out records to predict and measure on")
    timed_requests: PositiveInt = param(50, "requests that cost is measured on; 16 or more for each one at once")
    quality_requests: PositiveInt = param(1000, "requests that quality is measured on")
    references: Literal["auto"] | bool = param("auto", "the logged answers are right ones; auto: unless model.served")
    metric: Function | None = param(None, "your own score or judge, as module:function; it becomes the main metric")
    batch_size: PositiveInt = param(64, "requests at a time while measuring quality")
    max_answer_tokens: PositiveInt | None = param(None, "cut answers off here; null for 1.25 × the longest logged + 8")
    concurrency: int = param(1, "requests under way at once while measuring cost", ge=1, le=256)
    prefix_cache: bool = param(False, "whether the server reuses a prompt's opening; for openai, only a note")
    latency_ms: PositiveFloat | None = param(None, "`vocabx run load`: 95% of the answers must come within this")
    price_per_hour: PositiveFloat = param(1.0, "what the machine costs, in your currency")
    precision: Precision = param("f16", "of llama.cpp's weights, such as f16, q8_0 or q4_k_m")
    program: str | None = param(None, "where llama-server or vllm is; null looks on PATH")
    arguments: list[Argument] = param([], "more arguments for that program, such as [--threads, 4]")
    adapted_arguments: list[Argument] = param([], "and for the adapted model's server alone")
    control_arguments: list[Argument] = param([], "and for the control's")
    start_seconds: PositiveFloat = param(600, "how long it may take to start")
    timeout_seconds: PositiveFloat = param(120, "how long one request to a server may take")
    adapted_url: Address | None = param(None, "for openai: the adapted model's address")
    adapted_model: str = param("adapted", "for openai: its name there")
    control_url: Address | None = param(None, "for openai: the control's address")
    control_model: str = param("control", "for openai: its name there")

    def arguments_of(self, side: str) -> list[str]:
        return [*self.arguments, *(self.adapted_arguments if side == "adapted" else self.control_arguments)]

    @validator(mode="after")
    def _engine_fits(self) -> Self:
        if self.engine == "openai" and not (self.adapted_url and self.control_url):
            raise ValueError("serve.engine openai needs serve.adapted_url and serve.control_url; set both")
        if self.engine == "transformers" and self.prefix_cache:
            raise ValueError("serve.prefix_cache is true, but transformers has no such cache; change serve.engine")
        if self.timed_requests < self.concurrency:
            raise ValueError(f"serve.timed_requests is below serve.concurrency; try {16 * self.concurrency}")
        return self


class Load(Section):
    concurrencies: list[Concurrency] = param(
        [1, 4, 16, 32, 64, 128, 256], "requests at once, tried until throughput stops growing", min_length=1
    )
    requests: PositiveInt = param(1000, "fewest to race the best levels on, if so many are held out")
    rounds: int = param(10, "of that race; each has at least four times a level's requests", ge=2)
    speculation: list[Argument] | None = param(None, "server arguments that turn it on; null tries the engine's kinds")
