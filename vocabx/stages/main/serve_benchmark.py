"""Both models on the same held-out requests, to measured cost and quality."""

import json

from vocabx.common.files import write_json, write_text
from vocabx.common.hardware import describe_hardware
from vocabx.config.layout import SIDES
from vocabx.config.stored import read_stored
from vocabx.evaluation.benchmark import headline, run_benchmark
from vocabx.evaluation.results import ServingReport
from vocabx.stages.project import Project
from vocabx.vocabulary.prediction import VocabularyReport


def run(project: Project) -> None:
    options, layout = project.params.serve, project.layout
    records = project.splits.records(options.split, max(options.timed_requests, options.quality_requests))
    folders = {side: layout.models / side for side in SIDES}
    details, answers = run_benchmark(folders, [record.conversation for record in records], options)

    write_text(layout.answers, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in answers))
    vocabulary, hardware = read_stored(VocabularyReport, layout.vocabulary), describe_hardware()
    write_json(layout.serving, ServingReport(hardware=hardware, serve=options, vocabulary=vocabulary, **dict(details)))
    write_json(layout.metrics, headline(details, vocabulary))
