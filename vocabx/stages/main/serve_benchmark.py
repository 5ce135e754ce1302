"""Both models on the same held-out requests, to measured cost and quality."""

import json

from vocabx.common.files import read_json, replacing, write_json
from vocabx.common.hardware import describe_hardware
from vocabx.config.layout import FORMAT, SIDES
from vocabx.evaluation.benchmark import headline, run_benchmark
from vocabx.stages.project import Project


def run(project: Project) -> None:
    options, layout = project.params.serve, project.layout
    records = project.splits.records(options.split, max(options.timed_requests, options.quality_requests))
    folders = {side: layout.models / side for side in SIDES}
    details, answers = run_benchmark(folders, [record.conversation for record in records], options)

    with replacing(layout.answers) as temporary:
        temporary.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in answers), encoding="utf-8")
    vocabulary = read_json(layout.vocabulary)
    setting = {
        "format": FORMAT,
        "hardware": describe_hardware(),
        "serve": options.model_dump(),
        "vocabulary": vocabulary,
    }
    write_json(layout.serving, setting | details)
    write_json(layout.metrics, headline(details, vocabulary))
