"""Both models on the same held-out requests, to measured cost, quality and agreement."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from vocabx.common.files import write_json, write_text
from vocabx.common.hardware import describe_hardware
from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.config.stored import read_stored
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.held_out import unseen
from vocabx.evaluation.benchmark import headline, run_benchmark
from vocabx.evaluation.likelihood import example_bits
from vocabx.evaluation.results import Answered, ServingReport
from vocabx.model.identity import identity_of
from vocabx.model.load import best_device, load_model
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec
from vocabx.training.packing import Example
from vocabx.vocabulary.prediction import VocabularyReport


def run(project: Project) -> None:
    options, layout, references = project.params.serve, project.layout, project.params.has_references
    conversations = unseen(project.splits, options.split, max(options.timed_requests, options.quality_requests))
    folders = {side: layout.models / side for side in SIDES}
    details, answers = run_benchmark(folders, conversations, options, references=references, baseline=True)
    _add_confidence(folders[CONTROL], conversations, answers)

    write_text(layout.answers, "".join(answer.model_dump_json() + "\n" for answer in answers.values()))
    vocabulary, hardware = read_stored(VocabularyReport, layout.vocabulary), describe_hardware()
    if options.engine == "transformers" and best_device().type == "cpu":  # a CPU build of torch, beside a GPU
        hardware["gpus"] = ""
    report = ServingReport(hardware=hardware, serve=options, vocabulary=vocabulary, **dict(details))
    write_json(layout.serving, report.model_copy(update={"model": identity_of(folders[ADAPTED])}))
    write_json(layout.metrics, headline(details, vocabulary))


def _add_confidence(control: Path, conversations: Sequence[Conversation], answers: Mapping[int, Answered]) -> None:
    """A change matters most where the control was sure. Plain text has no answer of its own to be sure of."""
    changed = {n: own for n, own in answers.items() if own.adapted != own.control and conversations[n].context}
    if not changed:
        return
    model, asked = load_model(control), [(conversations[n], own.control) for n, own in changed.items()]
    written = [own._replace(answer=answer.removeprefix(own.prefill)) for own, answer in asked]
    positions = model.config.get_text_config().max_position_embeddings  # which a runaway answer may pass
    pairs = zip(changed.values(), Codec(control).examples(written), strict=True)
    fitting = [(own, Example(prompt, answer)) for own, (prompt, answer) in pairs if len(prompt + answer) <= positions]
    if fitting:
        for (own, _), bits in zip(fitting, example_bits(model, [example for _, example in fitting]), strict=True):
            own.confidence = float(f"{2**-bits:.3g}")
