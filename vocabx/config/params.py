"""The keys of params.yaml, with their defaults and limits. docs/params.md explains each."""

from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

import regex
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)
from pydantic import model_validator as validator

Price = Annotated[float, Field(ge=0, le=1e6)]
Share = Annotated[float, Field(ge=0, lt=1)]
Probing = Literal["tokens2words", "fragmend", "fragmend-priced"]
Method = Literal["vocabx", "merges", "fvt", "mwt", "inplace", "inplace-crossword", "adaptivocab", Probing]
Init = Literal["random", "mean", "weighted", "focus", "distill", "tokens2words", "fragmend"]
Precision = Literal["f16", "q8_0"]

MAX_NEW_TOKENS = 200_000
SECRET_IN_PARAMS = "params are committed, so they cannot hold a key; put it in OPENAI_API_KEY"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Corpus(Section):
    path: str = "data/intents"
    prompt_column: str | None = None
    answer_column: str | None = None
    system_column: str | None = None
    user_column: str | None = None
    skip_share: Share = 0.0

    @validator(mode="after")
    def _answer_is_named(self) -> Self:
        if self.prompt_column and not self.answer_column:
            raise ValueError("corpus.prompt_column is set without corpus.answer_column; set both")
        return self


class Model(Section):
    name: str = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Sample(Section):
    seed: NonNegativeInt = 0
    test_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    validation_share: Annotated[float, Field(ge=0, le=0.4)] = 0.0
    finetune_records: PositiveInt | None = None
    shard_megabytes: Annotated[float, Field(gt=0, le=256)] = 32


class Prices(Section):
    system: Price = 1
    user: Price = 1
    answer: Price = 7.4
    request: Price = 0
    head_share: Share | None = None

    @validator(mode="after")
    def _something_costs(self) -> Self:
        if not self.answer:
            raise ValueError("prices.answer must be above 0")
        return self


def _fields(value: Any) -> Any:
    if value == "auto" or (isinstance(value, list) and all(isinstance(field, str) for field in value)):
        return value
    raise ValueError("give auto, or a list of fields such as [intent], or [] for none")


def _pattern(pattern: str) -> str:
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"it is not a regular expression ({error})") from None
    return pattern


class Protect(Section):
    decisions: Annotated[Literal["auto"] | list[str], BeforeValidator(_fields)] = "auto"
    copies: bool = True
    numbers: Literal["auto"] | bool = "auto"
    personal: bool = True
    patterns: list[Annotated[str, AfterValidator(_pattern)]] = []


class Mine(Section):
    words: bool = True
    lines: bool = True
    phrases: bool = True
    sentences: bool = True
    structures: bool = True


class Estimate(Section):
    gains: Literal["auto", "exact", "sample", "estimator"] = "auto"
    records: PositiveInt | None = None


class Select(Section):
    method: Method = "vocabx"
    new_tokens: Annotated[int, Field(ge=0, le=MAX_NEW_TOKENS)] = 2000
    subwords: NonNegativeInt | None = None
    macros: NonNegativeInt | None = None
    prune: bool = True
    min_records: PositiveInt = 8

    @property
    def probes(self) -> bool:
        return self.method in get_args(Probing)

    @validator(mode="after")
    def _layers_fit(self) -> Self:
        for layer, cap in (("subwords", self.subwords), ("macros", self.macros)):
            if cap is not None and cap > self.new_tokens:
                raise ValueError(
                    f"select.{layer} ({cap}) is above select.new_tokens ({self.new_tokens}), the cap on all new "
                    "entries; lower the one or raise the other"
                )
        return self


class Probe(Section):
    words: PositiveInt = 2000
    mapped: bool = True


class Resize(Section):
    init: Init = "distill"
    snippets: PositiveInt = 100
    text_tokens: PositiveInt = 40_000
    reduce: Literal["earliest", "mean"] = "earliest"


class Finetune(Section):
    mode: Literal["full", "lora", "rows"] = "full"
    lora_rank: Annotated[int, Field(ge=1, le=1024)] = 16
    epochs: PositiveInt = 1
    batch_size: PositiveInt = 8
    learning_rate: PositiveFloat = 3e-4
    embedding_rate: PositiveFloat = 9e-4
    new_row_rate: PositiveFloat = 3e-3
    frozen_share: Share = 0.0
    row_warmup: NonNegativeInt = 0
    row_tokens: PositiveInt = 640
    checkpointing: bool = False
    seed: NonNegativeInt = 0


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


class Serve(Section):
    engine: Literal["transformers", "llama.cpp", "vllm", "openai"] = "transformers"
    split: Literal["test", "validation"] = "test"
    timed_requests: PositiveInt = 50
    quality_requests: PositiveInt = 1000
    batch_size: PositiveInt = 64
    max_answer_tokens: PositiveInt | None = None
    concurrency: Annotated[int, Field(ge=1, le=256)] = 1
    prefix_cache: bool = False
    price_per_hour: PositiveFloat = 1.0
    precision: Precision = "f16"
    program: str | None = None
    arguments: list[Annotated[str, BeforeValidator(_argument)]] = []
    start_seconds: PositiveFloat = 600
    timeout_seconds: PositiveFloat = 120
    adapted_url: Annotated[str, AfterValidator(_address)] | None = None
    adapted_model: str = "adapted"
    control_url: Annotated[str, AfterValidator(_address)] | None = None
    control_model: str = "control"

    @validator(mode="after")
    def _engine_fits(self) -> Self:
        if self.engine == "openai" and not (self.adapted_url and self.control_url):
            raise ValueError("serve.engine openai needs serve.adapted_url and serve.control_url; set both")
        if self.engine == "transformers" and self.prefix_cache:
            raise ValueError(
                "serve.prefix_cache is true, but transformers has no such cache; choose another serve.engine"
            )
        if self.timed_requests < self.concurrency:
            raise ValueError(
                f"serve.timed_requests is below serve.concurrency; raise it, say to {16 * self.concurrency}"
            )
        return self


class Inits(Section):
    corpus: str | None = None
    new_tokens: Annotated[int, Field(ge=1, le=MAX_NEW_TOKENS)] = 300
    train_bytes: PositiveInt = 60_000
    scored_bytes: PositiveInt = 40_000


class Evaluate(Section):
    scored_bytes: PositiveInt = 200_000
    choices: str | None = None
    questions: PositiveInt = 1000


class Draft(Section):
    greedy_records: PositiveInt = 1600
    hot_records: PositiveInt = 300
    temperature: Annotated[float, Field(ge=0, le=5)] = 1.0
    block: Annotated[int, Field(ge=2, le=64)] = 16
    layers: Annotated[int, Field(ge=1, le=16)] = 2
    shortlist: PositiveInt = 8192
    proposer_steps: PositiveInt = 800
    selector_steps: PositiveInt = 200
    anchors: PositiveInt = 64
    learning_rate: PositiveFloat = 1e-3
    seed: NonNegativeInt = 0
    candidates: Annotated[int, Field(ge=1, le=256)] = 64
    width: Annotated[int, Field(ge=1, le=256)] = 12
    nodes: Annotated[int, Field(ge=2, le=512)] = 64
    fit_nodes: bool = True
    lookup: bool = True
    requests: PositiveInt = 50


class Bytes(Section):
    corpus: str | None = None
    known_corpus: str | None = None
    task_corpus: str | None = None
    text_megabytes: PositiveFloat = 64
    width: Annotated[int, Field(ge=8, le=4096, multiple_of=8)] = 256
    layers: Annotated[int, Field(ge=1, le=16)] = 1
    batch_bytes: PositiveInt = 4096
    max_epochs: PositiveFloat = 3
    seed: NonNegativeInt = 0
    patch_length: Annotated[float, Field(ge=1, le=64)] = 6
    patcher_steps: PositiveInt = 1400
    patcher_rate: PositiveFloat = 6e-3
    a_steps: PositiveInt = 60
    new_share: Annotated[float, Field(ge=0, le=1)] = 0.9
    warm_start: bool = True
    token_rows: bool = False
    imitation_steps: NonNegativeInt = 0
    alignment: Annotated[float, Field(ge=0)] = 0.0
    learning_rate: PositiveFloat = 3e-4
    b_steps: NonNegativeInt = 20
    body_rate: PositiveFloat = 3e-4
    c_steps: PositiveInt = 200
    checkpointing: bool = False
    scored_bytes: PositiveInt = 40_000


class Schedule(Section):
    source: str | None = None
    margin: Annotated[float, Field(ge=0, le=100)] = 5.0


class Promote(Section):
    tolerance: Annotated[float, Field(ge=0, le=100)] = 2.0
    min_requests: Annotated[int, Field(ge=2)] = 30


class Params(Section):
    format: Literal[1] = 1
    corpus: Corpus = Corpus()
    model: Model = Model()
    sample: Sample = Sample()
    prices: Prices = Prices()
    protect: Protect = Protect()
    mine: Mine = Mine()
    estimate: Estimate = Estimate()
    probe: Probe = Probe()
    select: Select = Select()
    resize: Resize = Resize()
    finetune: Finetune = Finetune()
    serve: Serve = Serve()
    inits: Inits = Inits()
    evaluate: Evaluate = Evaluate()
    draft: Draft = Draft()
    bytes: Bytes = Bytes()
    schedule: Schedule = Schedule()
    promote: Promote = Promote()

    @validator(mode="after")
    def _split_exists(self) -> Self:
        if self.serve.split == "validation" and not self.sample.validation_share:
            raise ValueError("serve.split is validation, but sample.validation_share is 0; raise it, say to 0.05")
        return self
