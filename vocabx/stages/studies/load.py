"""Both models on a busy server with its prefix cache on, beside the speculation that needs no training."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from vocabx.common.files import write_json
from vocabx.common.hardware import describe_hardware
from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.config.sections.serving import Serve
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.held_out import unseen
from vocabx.evaluation.load import Arguments, Contender, LoadTest
from vocabx.evaluation.results import RIVAL, Level, LoadReport
from vocabx.model.generation import judged_temperature
from vocabx.model.identity import identity_of
from vocabx.report.plots import plot_load
from vocabx.serving import lookup
from vocabx.serving.engines.programs import PROGRAMS, find_program
from vocabx.serving.engines.table import ENGINES
from vocabx.serving.exchange import Engine, Served, requests_for, shared_limit
from vocabx.serving.gguf.file import export
from vocabx.serving.gguf.tokens import takes_text
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec

HELD_OUT_REQUESTS = 10_000
TABLE_RECORDS = 50_000
SPECULATING = {CONTROL: RIVAL, ADAPTED: "adapted, speculating"}


def run(project: Project) -> None:
    params = project.params
    layout = project.layout
    engine = "llama.cpp" if params.serve.engine == "transformers" else params.serve.engine
    options = params.serve.model_copy(update={"engine": engine, "prefix_cache": True})
    if engine in PROGRAMS:
        find_program(options)
    conversations = unseen(project.splits, options.split, HELD_OUT_REQUESTS)
    test = LoadTest(params.load, options.price_per_hour, options.latency_ms)
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        field = _Field(project, options, conversations, Path(scratch))
        contenders = {side: field.contender(side, options.precision) for side in SIDES}
        curves = {side: test.sweep(side, contenders[side]) for side in SIDES}
        chosen = params.load.speculation if engine in PROGRAMS else None
        tried = [chosen] if chosen else lookup.speculations(engine)
        for side, name in SPECULATING.items() if tried else ():
            levels = {curves[side][0].concurrency, test.best(curves[side]).concurrency}
            tuned = {level: test.tune(name, contenders[side], level, tried) for level in sorted(levels)}
            contenders[name] = contenders[side]
            curves[name] = test.sweep(name, contenders[side], tuned)
        for side in SIDES if engine == "llama.cpp" and options.precision != "q8_0" else ():
            curves[f"{side}, 8 bits"] = test.sweep(f"{side}, 8 bits", field.contender(side, "q8_0"))
        raced = [name for name in (*SIDES, RIVAL) if name in curves]
        race = test.race({name: (contenders[name], test.best(curves[name])) for name in raced})
    # A rival that loses by speculating would turn it off.
    strongest = max(raced[1:], key=lambda name: race.levels[name].requests_per_second)
    gain = race.gain(ADAPTED, CONTROL)
    over_rival = race.gain(ADAPTED, strongest) if RIVAL in raced else None
    report = LoadReport(
        throughput_gain=gain.ratio,
        throughput_interval=gain.interval,
        gain_over_rival=over_rival.ratio if over_rival else None,
        rival_interval=over_rival.interval if over_rival else None,
        rival_wins_at=_wins(curves.get(RIVAL, ()), curves[ADAPTED]),
        best=race.levels,
        curves=curves,
        as_text=field.as_text,
        serve=options,
        hardware=describe_hardware(),
        model=identity_of(layout.models / ADAPTED),
    )
    plot_load(report, layout.load.with_suffix(".svg"))
    write_json(layout.load, report)


def _wins(rival: Sequence[Level], adapted: Sequence[Level]) -> list[int]:
    rates = {level.concurrency: level.requests_per_second for level in adapted}
    return [level.concurrency for level in rival if level.requests_per_second > rates.get(level.concurrency, math.inf)]


@dataclass
class _Field:
    """Gives both sides the same requests, in the same form, under one limit."""

    project: Project
    options: Serve
    conversations: Sequence[Conversation]
    scratch: Path

    def __post_init__(self) -> None:
        self.codecs = {side: Codec(self.project.layout.models / side) for side in SIDES}
        self.limit = self.options.max_answer_tokens or shared_limit(self.codecs.values(), self.conversations)
        self.temperature = judged_temperature(self.project.layout.models / ADAPTED)
        self.as_text = self.options.engine != "llama.cpp" or all(map(takes_text, self.codecs.values()))

    def contender(self, side: str, precision: str) -> Contender:
        folder = self.project.layout.models / side
        codec = self.codecs[side]
        table = self.scratch / f"{side}.table"
        requests = requests_for(codec, self.conversations, self.limit, self.temperature)
        feed = lookup.pool_feed(codec, self.logged)
        served = Served.of(side, folder, [*requests, *feed])._replace(as_text=self.as_text)
        if self.options.engine == "llama.cpp":
            served = served._replace(file=export(folder, precision, self.scratch, self.options.program))
            if not table.exists():
                lookup.write_table(codec.examples(self.logged), table)

        @contextmanager
        def start(concurrency: int, arguments: Arguments) -> Iterator[Engine]:
            with tempfile.TemporaryDirectory(dir=self.scratch) as server_folder:
                whole = [*self.options.arguments, *lookup.with_table(arguments, table, Path(server_folder))]
                options = self.options.model_copy(update={"concurrency": concurrency, "arguments": whole})
                with ENGINES[options.engine](served, options) as engine:
                    if lookup.POOL in arguments:
                        engine.answer(feed, concurrency)
                    yield engine

        return Contender(start, requests, keeps_cache=self.options.engine not in PROGRAMS)

    @cached_property
    def logged(self) -> list[Conversation]:
        """The training logs or, if those are requests alone, what the baseline was seen to answer."""
        source = self.project.learned if self.project.params.corpus.unanswered else self.project.splits
        return [record.conversation for record in source.records("train", TABLE_RECORDS)]
