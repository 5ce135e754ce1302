"""Both models on the same held-out requests, to measured cost and quality."""

import json

from stages import run
from vocabx.corpus.splits import Splits
from vocabx.files import read_json, replacing, write_json
from vocabx.layout import FORMAT, Layout
from vocabx.params import Params
from vocabx.serving.benchmark import headline, run_benchmark
from vocabx.serving.exchange import SIDES
from vocabx.serving.hardware import describe_hardware


def serve_benchmark(params: Params, layout: Layout) -> None:
    options = params.serve
    records = Splits(layout.splits).records(options.split, max(options.timed_requests, options.quality_requests))
    folders = {side: layout.models / side for side in SIDES}
    details, answers = run_benchmark(folders, [record.conversation for record in records], options)

    with replacing(layout.answers) as draft:
        draft.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in answers), encoding="utf-8")
    vocabulary = read_json(layout.vocabulary)
    setting = {
        "format": FORMAT,
        "hardware": describe_hardware(),
        "serve": options.model_dump(),
        "vocabulary": vocabulary,
    }
    write_json(layout.serving, setting | details)
    write_json(layout.metrics, headline(details, vocabulary))


if __name__ == "__main__":
    run(serve_benchmark)
