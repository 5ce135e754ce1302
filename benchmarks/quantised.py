"""Does the adapted model lose more than its control when llama.cpp quantises them? Scored against a corpus's labels."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
import typer

from benchmarks.cells import print_table
from benchmarks.logs import read_log
from vocabx.common.arrays import Floats
from vocabx.config.layout import ADAPTED, CONTROL, SIDES, Layout
from vocabx.config.sections.serving import Serve
from vocabx.corpus.conversation import Conversation
from vocabx.evaluation.intervals import mean_interval, ranged
from vocabx.evaluation.quality import metrics_for
from vocabx.serving.engines.llama_cpp import serving
from vocabx.serving.exchange import Served, requests_for, shared_limit
from vocabx.serving.gguf.file import export
from vocabx.tokenizer.codec import Codec

WHOLE = "f16"
CONCURRENCY = 32


def answers_of(
    model: Path, precision: str, labelled: Sequence[Conversation], max_tokens: int, threads: int
) -> list[str]:
    requests = requests_for(Codec(model), labelled, max_tokens)
    options = Serve(engine="llama.cpp", concurrency=CONCURRENCY, prefix_cache=True, arguments=["-t", str(threads)])
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        served = Served.of(model.name, model, requests)._replace(file=export(model, precision, Path(scratch)))
        with serving(served, options) as engine:
            return [reply.text for reply in engine.answer(requests, CONCURRENCY)]


def main(
    labelled_log: Path,
    project: Path,
    requests: int = 1000,
    threads: int = -1,
    precision: list[str] = ["q8_0", "q4_k_m"],  # noqa: B006
) -> None:
    """Each figure is a change from that model's own at f16, in points. A negative gap is against the adapted model."""
    labelled = list(read_log(labelled_log))[:requests]
    labels = [record.answer for record in labelled]
    metric_name, metric = next(iter(metrics_for(labels).items()))
    models = {side: Layout(project).models / side for side in SIDES}
    max_tokens = shared_limit([Codec(models[CONTROL])], labelled)
    answers = {
        (side, kind): answers_of(model, kind, labelled, max_tokens, threads)
        for side, model in models.items()
        for kind in (WHOLE, *precision)
    }

    def quality(side: str, kind: str) -> Floats:
        return np.array([metric(answer, label) for answer, label in zip(answers[side, kind], labels, strict=True)])

    def agreement(side: str, kind: str) -> Floats:
        return 100.0 * (np.array(answers[side, kind]) == np.array(answers[side, WHOLE]))

    rows = []
    for kind in precision:
        for name, score in ((metric_name, quality), ("same answer", agreement)):
            changes = {side: score(side, kind) - score(side, WHOLE) for side in SIDES}
            gaps = changes[ADAPTED] - changes[CONTROL]
            gap = f"{gaps.mean():+.1f} {ranged(mean_interval(gaps), '+')}"
            rows.append((kind, name, changes[CONTROL].mean(), changes[ADAPTED].mean(), gap))
    print_table(pl.DataFrame(rows, ["precision", "measure", CONTROL, ADAPTED, "gap"], orient="row"))


if __name__ == "__main__":
    typer.run(main)
