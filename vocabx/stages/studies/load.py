"""Both models on a busy server with its prefix cache on, beside what needs no training: speculation, and 8 bits."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

from vocabx.common.files import write_json
from vocabx.common.hardware import describe_hardware
from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.evaluation.load import LoadTest
from vocabx.evaluation.results import RIVAL, ROUNDED, Level, LoadReport, fastest_rival
from vocabx.model.identity import identity_of
from vocabx.report.plots import plot_load
from vocabx.serving import lookup
from vocabx.serving.engines.programs import PROGRAMS
from vocabx.stages.project import Project
from vocabx.stages.studies.contenders import Contenders

SPECULATING = {CONTROL: RIVAL, ADAPTED: "adapted, speculating"}


def run(project: Project) -> None:
    params = project.params
    layout = project.layout
    test = LoadTest(params.load, params.serve.price_per_hour, params.serve.latency_ms)
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        field = Contenders(project, Path(scratch))
        options = field.options
        contenders = {side: field.of(side) for side in SIDES}
        curves = {side: test.sweep(side, contenders[side]) for side in SIDES}
        chosen = params.load.speculation if options.engine in PROGRAMS else None
        tried = [chosen] if chosen else lookup.speculations(options.engine)
        for side, name in SPECULATING.items() if tried else ():
            levels = {curves[side][0].concurrency, test.best(curves[side]).concurrency}
            tuned = {level: test.tune(name, contenders[side], level, tried) for level in sorted(levels)}
            contenders[name] = contenders[side]
            curves[name] = test.sweep(name, contenders[side], tuned)
        if options.engine == "llama.cpp" and options.precision in ("f16", "bf16"):
            for side, name in ROUNDED.items():
                contenders[name] = field.of(side, "q8_0")
                curves[name] = test.sweep(name, contenders[name])
        raced = [name for name in (*SIDES, RIVAL, ROUNDED[CONTROL]) if name in curves]
        race = test.race({name: (contenders[name], test.best(curves[name])) for name in raced})
    gain = race.gain(ADAPTED, CONTROL)
    over_rival = race.gain(ADAPTED, fastest_rival(race.levels)) if RIVAL in raced else None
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
