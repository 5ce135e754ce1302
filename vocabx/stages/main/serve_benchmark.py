"""Both models on the same held-out requests, to measured cost, quality and agreement."""

from vocabx.common.files import write_json, write_text
from vocabx.common.hardware import describe_hardware
from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.config.stored import read_stored
from vocabx.corpus.held_out import unseen
from vocabx.evaluation.benchmark import Trial, headline
from vocabx.evaluation.results import ServingReport
from vocabx.model.generation import judged_temperature
from vocabx.model.identity import identity_of
from vocabx.model.load import best_device
from vocabx.stages.project import Project
from vocabx.vocabulary.prediction import VocabularyReport


def run(project: Project) -> None:
    options, layout = project.params.serve, project.layout
    trial = Trial(
        folders={side: layout.models / side for side in SIDES},
        baseline=layout.models / CONTROL,
        conversations=unseen(project.splits, options.split, max(options.timed_requests, options.quality_requests)),
        options=options,
        references=project.params.has_references,
        temperature=judged_temperature(layout.models / ADAPTED),
    )
    details, answers = trial.run(rounded=True)

    vocabulary = read_stored(VocabularyReport, layout.vocabulary)
    hardware = describe_hardware()
    if options.engine == "transformers" and best_device().type == "cpu":  # a CPU build of torch, beside a GPU
        hardware["gpus"] = ""
    report = ServingReport(
        hardware=hardware,
        serve=options,
        vocabulary=vocabulary.without_log_text(),
        model=identity_of(layout.models / ADAPTED),
        key=trial.key(),
        **dict(details),
    )
    write_text(layout.answers, "".join(answer.model_dump_json() + "\n" for answer in answers))
    write_json(layout.serving, report)
    write_json(layout.metrics, headline(details, vocabulary))
