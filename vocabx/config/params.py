"""The keys of params.yaml, with their defaults, limits and descriptions. `make docs` writes the reference from them."""

from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

import regex
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic import model_validator as validator
from pydantic.types import NonNegativeInt, PositiveFloat, PositiveInt

Price = Annotated[float, Field(ge=0, le=1e6)]
Share = Annotated[float, Field(ge=0, lt=1)]
Concurrency = Annotated[int, Field(ge=1, le=256)]
Probing = Literal["tokens2words", "fragmend", "fragmend-priced"]
Method = Literal["vocabx", "merges", "fvt", "mwt", "inplace", "inplace-crossword", "adaptivocab", Probing]
Init = Literal["random", "mean", "weighted", "ends", "focus", "state", "distill", "tokens2words", "fragmend"]
Precision = Literal["f16", "bf16", "q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0"]
# To change a default, raise `Params.format`, and note here the value that each earlier format has, by dotted key.
FORMER_DEFAULTS: dict[int, dict[str, Any]] = {
    4: {"protect.decisions": "auto", "protect.copies": True, "mine.forks": False}
    | {"estimate.risk_weight": 0.0, "estimate.recurrence": False, "estimate.reading": False, "estimate.turnover": 0.0}
    | {"estimate.novelty": 0, "estimate.min_uses": None, "probe.mapped": True}
    | {"bytes.spelling": False, "bytes.fresh_share": 0.0, "bytes.patch_length": 6, "bytes.b_steps": 20}
}
FORMER_DEFAULTS[3] = FORMER_DEFAULTS[4] | {
    **{"select.write_only": False, "prices.system": 1},
    **{"resize.row_multiple": 1, "distill.known_keys": False},
}
FORMER_DEFAULTS[2] = FORMER_DEFAULTS[3] | {
    **{"distill.keeps": "sampled", "distill.temperature": 1.0, "distill.renamed_share": 0.0},
    **{"distill.frozen_share": None, "distill.learning_rate": 1e-4},
    **{"distill.new_row_rate": 3e-3, "distill.head_rate": None},
}
FORMER_DEFAULTS[1] = FORMER_DEFAULTS[2] | {"corpus.turns": "last", "corpus.part_separator": ""}
MAX_NEW_TOKENS = 200_000
SECRET_IN_PARAMS = "params are committed, so they cannot hold a key; put it in OPENAI_API_KEY"
Gains = Literal["auto", "exact", "sample", "estimator"]
Engine = Literal["transformers", "llama.cpp", "vllm", "openai"]


def _fields(value: Any) -> Any:
    if value in ("auto", "scores") or (isinstance(value, list) and all(isinstance(field, str) for field in value)):
        return value
    raise ValueError("give scores, auto, or a list of fields such as [intent], or [] for none")


def _pattern(pattern: str) -> str:
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"it is not a regular expression ({error})") from None
    return pattern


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


Fields = Annotated[Literal["scores", "auto"] | list[str], BeforeValidator(_fields)]
Function = Annotated[str, AfterValidator(_function)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Stop = Annotated[str, Field(min_length=1)]
Address = Annotated[str, AfterValidator(_address)]
Argument = Annotated[str, BeforeValidator(_argument)]


def param(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Corpus(Section):
    path: str = param("data/intents", "the logs: a file, a glob, or a folder, in which `test` is held out")
    prompt_column: str | None = param(None, "for records of no known form: the request's column or key")
    answer_column: str | None = param(None, "and the answer's; dots reach into objects and lists")
    system_column: str | None = param(None, "the one that holds a system prompt, unless it is called system")
    user_column: str | None = param(None, "the one with a user's id; select.min_records then counts users")
    skip_share: Share = param(0.0, "share of the records that may be broken, and skipped")
    turns: Literal["all", "last"] = param("all", "which of a chat's assistant turns are answers")
    part_separator: str | None = param(None, "what your server joins a message's text parts with; null as vLLM does")
    unanswered: bool = param(False, "records may be requests alone; needs model.served")

    @validator(mode="after")
    def _answer_is_named(self) -> Self:
        if self.prompt_column and not (self.answer_column or self.unanswered):
            raise ValueError("corpus.prompt_column is set without corpus.answer_column; set both")
        return self


class Model(Section):
    name: str = param("HuggingFaceTB/SmolLM2-135M-Instruct", "the base model: a hub name or a folder")
    served: bool = param(False, "it is the model that you serve today, and so the baseline as it is")


class Sample(Section):
    seed: NonNegativeInt = param(0, "shuffles and splits the records")
    test_share: float = param(0.1, "share of requests held out, unless there is a test file", gt=0, le=0.5)
    validation_share: float = param(0.0, "share of requests held out for tuning", ge=0, le=0.4)
    finetune_records: PositiveInt | None = param(None, "how many training records fine-tuning sees; null for all")
    shard_megabytes: float = param(32, "how much text one worker holds at a time", gt=0, le=256)


class Prices(Section):
    system: Price | None = param(None, "price of a token of the system prompt; null: 0 if serve.prefix_cache, or 1")
    user: Price = param(1, "price of any other token that the model reads")
    answer: Price = param(7.4, "price of a token that the model writes")
    request: Price = param(0, "price of a request apart from its tokens; changes only the prediction")
    head_share: Share | None = param(None, "the head's share of a written token's cost; null asks the config")

    @validator(mode="after")
    def _something_costs(self) -> Self:
        if not self.answer:
            raise ValueError("prices.answer must be above 0")
        return self


class Protect(Section):
    decisions: Fields = param("scores", "fields that share no token with their envelope: scores, auto or a list")
    copies: Literal["values"] | bool = param("values", "copied values keep their split; true: so does quoted prose")
    numbers: Literal["auto"] | bool = param("auto", "numbers keep the base's digits; auto: if either above is on")
    system: Literal["auto"] | bool = param("auto", "the system prompt keeps the base's split; auto: if distilling")
    stops: list[Stop] = param([], "your clients' stop strings, past which no new token may run")
    personal: bool = param(True, "no new token holds part of an e-mail address, a long number or a key")
    patterns: list[Pattern] = param([], "nor of a match of these regular expressions")


class Mine(Section):
    words: bool = param(True, "propose words that the base splits")
    lines: bool = param(True, "propose whole lines")
    phrases: bool = param(True, "propose repeated runs of words")
    sentences: bool = param(True, "propose whole sentences")
    structures: bool = param(True, "propose punctuated runs: JSON, tags, code")
    forks: bool = param(True, "without a teacher, also propose the repeats that begin where answers part ways")


class Estimate(Section):
    gains: Gains = param("auto", "exact, sample or estimator; auto is exact where that is affordable")
    records: PositiveInt | None = param(None, "size of the sample; null for as many as are affordable")
    risk_weight: Price = param(0.25, "without a teacher: the price of each bit that a token hides, as counts guess it")
    recurrence: bool = param(True, "text that stopped coming counts for less; turn off if logs are sorted by topic")
    turnover: Share = param(0.5, "share of the long passages that pruning expects to give way to new ones like them")
    novelty: NonNegativeInt = param(3, "without a teacher, a phrase's first so many records stand for new ones like it")
    min_uses: PositiveInt | None = param(4, "without one, how many of a token's records must use it; null: min_records")
    reading: bool = param(True, "with a teacher, what is saved on requests counts too, unless select.write_only")
    recut_cost: float = param(
        0.0, "fragmend: the tokens charged each time that a fragment cuts a base token", ge=0, le=1000
    )


class Select(Section):
    method: Method = param("vocabx", "vocabx, merges (which llama.cpp reads as well as writes), or a published one")
    new_tokens: int = param(2000, "cap on all new entries, with any bytes that the base lacks", ge=0, le=MAX_NEW_TOKENS)
    subwords: NonNegativeInt | None = param(None, "cap on new merges inside words; null lets the criterion decide")
    macros: NonNegativeInt | None = param(None, "cap on tokens for whole words and phrases; null likewise")
    risk_weight: Price = param(20.0, "distill: the price of each bit of choice that a token hides")
    write_only: Literal["auto"] | bool = param("auto", "no prompt is read with macros; auto: if distilling")
    prune: bool = param(True, "drop base tokens that save less than their rows cost")
    min_records: PositiveInt = param(8, "a new token must stand in this many distinct fine-tuning records")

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
    words: PositiveInt = param(2000, "how many of the commonest split words to probe, if select.method asks")
    mapped: Literal["auto"] | bool = param("auto", "show the row that a state would start; auto: if raw states fail")
    depth: PositiveInt | None = param(None, "probe only so many of the first layers, where most is found; null for all")
    layer_step: PositiveInt = param(1, "2 probes every second layer, in half the time")


class Resize(Section):
    init: Init = param("distill", "how the rows of new tokens start")
    snippets: PositiveInt = param(100, "distill: how many stretches of text to show for each new token")
    text_tokens: PositiveInt = param(40_000, "distill: the most text to read in all, in base tokens")
    row_multiple: int = param(64, "the token tables are padded to a multiple of so many rows", ge=1, le=1024)
    reduce: Literal["earliest", "mean"] = param("earliest", "fragmend: which of a fragment's words it starts from")
    untie: bool = param(False, "give the model a head of its own, also if it learns labels")


class Finetune(Section):
    objective: Literal["labels", "distill"] = param("labels", "learn the logged answers, or the baseline's own")
    mode: Literal["full", "lora", "rows"] = param("full", "full, lora (an adapter and the new rows), or rows alone")
    lora_rank: int = param(16, "of that adapter; its alpha is twice that", ge=1, le=1024)
    epochs: PositiveInt = param(1, "passes over the fine-tuning records")
    batch_size: PositiveInt = param(8, "records a step")
    learning_rate: PositiveFloat = param(3e-4, "peak rate of the body: 5% warm-up, then linear decay")
    embedding_rate: PositiveFloat = param(9e-4, "peak rate of the token rows")
    new_row_rate: PositiveFloat = param(3e-3, "peak rate of the rows of new tokens")
    coupled_rows: bool = param(False, "the new rows share Adam's step sizes, so that a rare token is not pushed down")
    frozen_share: Share = param(0.0, "share of the layers, from the bottom, that do not train")
    row_warmup: NonNegativeInt = param(0, "records that the new rows first train on alone, as unlabelled text")
    replay_share: float = param(
        0.0, "so much text again of the base's own writing, so that it forgets less", ge=0, le=4
    )
    row_tokens: PositiveInt = param(640, "most tokens in one forward pass; a batch's gradients add up over passes")
    checkpointing: bool = param(False, "compute activations again in the backward pass, to save memory")
    sharded: Literal["auto"] | bool = param("auto", "share the layers out over the GPUs; auto: if one is too small")
    seed: NonNegativeInt = param(0, "orders the records, in the same way for both sides")


class Distill(Section):
    records: PositiveInt | None = param(None, "how many training requests the baseline answers; null for all")
    varied_share: Share = param(0.1, "as many more with another system prompt, an earlier turn or another topic")
    renamed_share: Share = param(0.1, "and as many in which words that the answer copies are swapped for new ones")
    prefill_share: Share = param(0.1, "share of the answers that are learned from part-way through")
    label_weight: float = param(0.5, "of the control's own labels beside its answers, unless model.served", ge=0, le=10)
    keeps: Literal["greedy", "sampled"] = param("greedy", "which of its answers to keep where a token hides a choice")
    temperature: float = param(2.0, "of both models' chances in the loss; above 1, rare choices teach too", ge=1, le=10)
    known_keys: bool = param(True, "in JSON answers, teach no chance of a key that the baseline has not written")
    untie: bool = param(True, "give the model a head of its own, apart from its embedding")
    epochs: PositiveInt = param(2, "passes over the baseline's answers")
    batch_size: PositiveInt = param(8, "answers a step")
    frozen_share: Share | None = param(0.0, "share of the layers that do not train; null for finetune.frozen_share")
    learning_rate: PositiveFloat = param(7e-5, "peak rate of the body")
    new_row_rate: PositiveFloat | None = param(None, "of the rows of new tokens and first pieces; null by their size")
    head_rate: PositiveFloat | None = param(1e-3, "and of those rows in the head, tied or not; null for the same")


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
    rounds: int = param(10, "of the race between the best levels; each is four times a level's requests", ge=2)
    speculation: list[Argument] | None = param(None, "server arguments that turn it on; null tries the engine's kinds")


class Inits(Section):
    corpus: str | None = param(None, "what to compare the initialisers on; null for corpus.path")
    new_tokens: int = param(300, "cap on the new entries of its vocabulary", ge=1, le=MAX_NEW_TOKENS)
    train_bytes: PositiveInt = param(60_000, "text that the new rows then train on")
    scored_bytes: PositiveInt = param(40_000, "validation text that bits per byte are taken on")


class Evaluate(Section):
    scored_bytes: PositiveInt = param(200_000, "text of serve.split that bits per byte are taken on")
    all_splits: bool = param(False, "also sum each text's chance over its splits, which takes as long as writing it")
    choices: str | None = param(None, "a file of multiple-choice questions, such as SIB-200's or Belebele's")
    questions: PositiveInt = param(1000, "most of them to ask, drawn at random")
    varied_requests: PositiveInt = param(100, "`vocabx run fidelity`: requests of each kind that the logs lack")


class Draft(Section):
    greedy_records: PositiveInt = param(1600, "requests whose greedy answers the proposer learns from")
    hot_records: PositiveInt = param(300, "requests whose sampled answers the selector learns from")
    temperature: float = param(1.0, "of those answers", ge=0, le=5)
    block: int = param(16, "positions that the proposer takes at once: the newest token, and its guesses", ge=2, le=64)
    layers: int = param(2, "of the proposer", ge=1, le=16)
    shortlist: PositiveInt = param(8192, "how many of the answers' commonest tokens it may draft, besides the prompt's")
    proposer_steps: PositiveInt = param(800, "of training")
    selector_steps: PositiveInt = param(200, "of training")
    anchors: PositiveInt = param(64, "blocks a step")
    learning_rate: PositiveFloat = param(1e-3, "peak rate of both")
    seed: NonNegativeInt = param(0, "starts their weights, and draws the blocks")
    candidates: int = param(64, "tokens that the selector weighs at each position", ge=1, le=256)
    width: int = param(12, "most nodes at one depth of the tree", ge=1, le=256)
    nodes: int = param(64, "most nodes in the tree", ge=2, le=512)
    fit_nodes: bool = param(True, "time that many and its halves, and take the fastest")
    lookup: bool = param(True, "add continuations from the prompt to the tree")
    requests: PositiveInt = param(50, "held-out requests to measure on")


class Bytes(Section):
    corpus: str | None = param(None, "text in the new language; null for corpus.path")
    known_corpus: str | None = param(None, "text in a language that the model knows; needed")
    task_corpus: str | None = param(None, "requests and answers for stage C; null skips it")
    text_megabytes: PositiveFloat = param(64, "most of each corpus to train on; it is held in memory")
    width: int = param(256, "of the patcher, the encoder and the decoder", ge=8, le=4096, multiple_of=8)
    layers: int = param(1, "of each of them", ge=1, le=16)
    batch_bytes: PositiveInt = param(4096, "a step, padding included")
    max_epochs: PositiveFloat = param(3, "on a small corpus, each stage stops after so many passes")
    seed: NonNegativeInt = param(0, "starts the weights, and orders the texts")
    spelling: bool = param(True, "patches keep words whole, and the body reads and writes with its own token rows")
    patch_length: float = param(9, "bytes for each position of the body, on average", ge=1, le=64)
    patcher_steps: PositiveInt = param(1400, "of training the small byte model that cuts the patches")
    fresh_share: float = param(0.1, "of the new text, kept from the patcher for A and B; 0: all read all", ge=0, le=0.5)
    patcher_rate: PositiveFloat = param(6e-3, "its peak rate")
    a_steps: PositiveInt = param(60, "of stage A, in which the adapter learns")
    new_share: float = param(0.9, "share of them on the new language; 0 is the proposal as written", ge=0, le=1)
    warm_start: bool = param(True, "the encoder and the head start as the patcher's")
    token_rows: bool = param(False, "each byte comes with the row of the longest token that ends at it (Bolmo)")
    imitation_steps: NonNegativeInt = param(0, "steps before them that imitate the body's early states (Bolmo)")
    alignment: float = param(0.0, "weight of the loss to the body's last states, on the known language", ge=0)
    learning_rate: PositiveFloat = param(3e-4, "peak rate of the adapter")
    b_steps: NonNegativeInt = param(40, "of stage B, in which the body's attention learns")
    body_rate: PositiveFloat = param(3e-4, "its peak rate")
    c_steps: PositiveInt = param(200, "of stage C, in which both learn the task")
    checkpointing: bool = param(False, "compute the body's activations again in the backward pass, for memory")
    scored_bytes: PositiveInt = param(40_000, "held-out text of each corpus that bits per byte are taken on")


class Schedule(Section):
    source: str | None = param(None, "where your server writes its logs; new records are copied to corpus.path")
    margin: float = param(5.0, "rebuild only if that is predicted to cut today's cost by this percentage", ge=0, le=100)


class Promote(Section):
    tolerance: float = param(2.0, "points of quality that may be lost, at the interval's low end", ge=0, le=100)
    min_requests: int = param(30, "fewest held-out requests to judge drift or a candidate on", ge=2)


class Params(Section):
    format: Literal[1, 2, 3, 4, 5] = param(5, "which defaults the keys that are missing here take")
    corpus: Corpus = param(Corpus(), "Your logs")
    model: Model = param(Model(), "Your model")
    select: Select = param(Select(), "The vocabulary")
    protect: Protect = param(Protect(), "What no new token may hold")
    promote: Promote = param(Promote(), "The gate of `vocabx promote`")
    sample: Sample = param(Sample(), "Splitting the logs")
    finetune: Finetune = param(Finetune(), "Training both models")
    distill: Distill = param(Distill(), "Learning from the baseline, if finetune.objective is distill")
    serve: Serve = param(Serve(), "Measuring cost and quality")
    prices: Prices = param(Prices(), "What a token costs; `vocabx calibrate` fits these")
    mine: Mine = param(Mine(), "The kinds of candidate")
    estimate: Estimate = param(Estimate(), "What a candidate is expected to gain")
    probe: Probe = param(Probe(), "Asking the model what it rebuilds")
    resize: Resize = param(Resize(), "Starting the new rows")
    schedule: Schedule = param(Schedule(), "`vocabx schedule`")
    load: Load = param(Load(), "`vocabx run load`")
    inits: Inits = param(Inits(), "`vocabx run inits`")
    evaluate: Evaluate = param(Evaluate(), "`vocabx run evaluate` and `vocabx run fidelity`")
    draft: Draft = param(Draft(), "`vocabx run draft`")
    bytes: Bytes = param(Bytes(), "`vocabx run bytes`")

    @property
    def distills(self) -> bool:
        return self.finetune.objective == "distill"

    @property
    def unties(self) -> bool:
        return self.resize.untie or self.resize.init == "state" or (self.distills and self.distill.untie)

    @property
    def has_references(self) -> bool:
        return not self.model.served if self.serve.references == "auto" else self.serve.references

    @property
    def protection(self) -> Protect:
        """With a teacher, risk takes the place of the decisions that would be guessed from the logs."""
        own = self.protect
        decisions = [] if self.distills and isinstance(own.decisions, str) else own.decisions
        system = self.distills if own.system == "auto" else own.system
        return own.model_copy(update={"decisions": decisions, "system": system})

    @property
    def selection(self) -> Select:
        """A system prompt that may become a token must be read with macros."""
        own = self.select
        write_only = self.distills and self.protection.system if own.write_only == "auto" else own.write_only
        return own.model_copy(update={"write_only": write_only})

    @validator(mode="after")
    def _sections_fit(self) -> Self:
        if self.corpus.unanswered and (self.has_references or not self.distills):
            raise ValueError("corpus.unanswered needs model.served, finetune.objective distill and no serve.references")
        if self.finetune.replay_share and self.select.prune:
            raise ValueError("finetune.replay_share keeps text whose tokens select.prune drops; set that to false")
        if self.serve.split == "validation" and not self.sample.validation_share:
            raise ValueError("serve.split is validation, but sample.validation_share is 0; raise it, say to 0.05")
        return self
