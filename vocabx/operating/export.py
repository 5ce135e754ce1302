"""`vocabx export`: a model's GGUF file, its drafter's, and a card with the commands that serve them."""

import os
from collections.abc import Callable
from pathlib import Path

from transformers import AutoConfig

from vocabx.common.errors import VocabxError
from vocabx.common.files import write_text
from vocabx.config.layout import ADAPTED, Layout
from vocabx.config.settings import load_params
from vocabx.config.stored import read_stored
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.held_out import unseen
from vocabx.corpus.splits import Splits
from vocabx.evaluation.results import Benchmark, ServingReport
from vocabx.model.generation import judged_temperature
from vocabx.model.identity import identity_of
from vocabx.model.weights import weights_folder
from vocabx.operating.releases import REFUSED, Event, Release, Releases
from vocabx.report.card import model_card
from vocabx.serving import ollama
from vocabx.serving.check import compare_with_server
from vocabx.serving.commands import DraftModel, serving_commands
from vocabx.serving.gguf.file import IDS_ONLY_SUFFIX, K_QUANTS, export
from vocabx.serving.gguf.tokens import ids_only_advice
from vocabx.serving.support import LLAMA_CPP, OLLAMA, engine_faults, working_engines
from vocabx.tokenizer.codec import Codec

DEFAULT_PRECISION = "f16"
NEARLY_LOSSLESS = ("f16", "bf16", "q8_0")
CHECKED_REQUESTS = 40
REQUESTS_TRIED_FOR_OLLAMA = 1000
DrafterExport = Callable[[Path, Path, str], DraftModel]  # given the model, and the folder and name of its GGUF file


def export_all(named: Path | None, precision: str, folder: Path, export_drafter: DrafterExport | None) -> list[str]:
    """Export the `named` model, or else the promoted one. Gives the lines to show."""
    layout = Layout()
    model = _chosen(named, layout)
    whole = weights_folder(os.fspath(model))
    verdict = Releases(layout).verdict_on(model)
    name = _file_name(named, verdict, layout)
    config = AutoConfig.from_pretrained(whole)
    faults = engine_faults(config)
    file = draft = None
    # If a file was plainly asked for and there can be none, `export` raises the reason.
    if LLAMA_CPP not in faults or precision != DEFAULT_PRECISION or export_drafter:
        has_params = precision in K_QUANTS and layout.params.is_file()
        program = load_params(layout.params).serve.program if has_params else None
        if export_drafter:
            draft = export_drafter(model, folder, name)
        file = export(model, precision, folder, program, name)
        faults |= _write_modelfile(file, whole, config.get_text_config().model_type, layout)
    else:
        faults[OLLAMA] = "it needs a GGUF file"

    notes = [f"Not for {engine}: {fault}. Use {working_engines(faults)}." for engine, fault in faults.items()]
    if file and file.name.endswith(IDS_ONLY_SUFFIX):
        notes.append(ids_only_advice(Codec(whole)))
    commands = serving_commands(whole, file, draft)
    judged = _verdict_lines(verdict)
    if verdict and precision not in NEARLY_LOSSLESS:
        judged.append(f"Rounding to {precision} may lose quality, which that verdict does not cover.")
    card = file.with_suffix(".md") if file else folder / f"{name}.md"
    write_text(card, model_card(card.stem, commands, _measured(model, layout), notes, judged))
    written = [f"Wrote {path}" for path in (file, draft and draft.file, card) if path]
    return [*judged, *written, *notes, *(f"{engine}: {command}" for engine, command in commands.items())]


def check_server(named: Path | None, url: str, served_name: str | None) -> list[str]:
    """Raises an error unless the server at `url` gives the model's own answers. Gives the lines to show."""
    layout = Layout()
    model = _chosen(named, layout)
    conversations = _held_out(layout, CHECKED_REQUESTS)
    if not conversations:
        raise VocabxError("--check needs held-out requests; run it in the top folder of a project, after `vocabx run`")
    likely_name = _file_name(named, Releases(layout).verdict_on(model), layout)
    comparison = compare_with_server(weights_folder(os.fspath(model)), conversations, url, served_name, likely_name)
    summary = (
        f"Of {len(conversations)} held-out requests, {comparison.same} got the answer of {model}, "
        f"{comparison.near_ties} left it at a near tie, and {len(comparison.differences)} got another"
    )
    if comparison.passes:
        return [f"{summary}. The server gives this model's answers."]
    first = comparison.differences[0]
    raise VocabxError(
        f"the server does not give this model's answers. {summary}, such as {first.served[:200]!r} for "
        f"{first.expected[:200]!r}; start it with the command that `vocabx export` prints, or at a higher precision"
    )


def _chosen(named: Path | None, layout: Layout) -> Path:
    if named is None and Releases(layout).serving is None:
        raise VocabxError("no model has been promoted here; run `vocabx promote`, or name a model folder to export")
    if named is not None and not named.is_dir():
        raise VocabxError(f"there is no model at {named}; run `vocabx run fine-tune`, or name a model folder")
    return named or layout.serving_model


def _file_name(named: Path | None, verdict: Event | None, layout: Layout) -> str:
    """No model that the gate has not passed takes the place of the promoted one's file."""
    if named is None:
        return ADAPTED
    name = named.resolve().name
    if verdict and verdict.outcome == REFUSED:
        return f"{name}-refused"
    if name == ADAPTED and verdict is None and Releases(layout).serving:
        return f"{name}-unjudged"
    return name


def _verdict_lines(verdict: Event | None) -> list[str]:
    if verdict is None:
        return ["The gate has not judged this model."]
    return [f"The gate {verdict.outcome} this model.", *verdict.reasons]


def _write_modelfile(file: Path, model: Path, model_type: str, layout: Layout) -> dict[str, str]:
    """Gives Ollama's fault, if it has one."""
    target = file.with_suffix(".Modelfile")
    target.unlink(missing_ok=True)  # an earlier model's
    logged = _held_out(layout, REQUESTS_TRIED_FOR_OLLAMA)
    try:
        write_text(target, ollama.modelfile(file.name, Codec(model), model_type, judged_temperature(model), logged))
    except ollama.Unsuited as reason:
        return {OLLAMA: str(reason)}
    return {}


def _held_out(layout: Layout, count: int) -> list[Conversation]:
    return unseen(Splits(layout.splits), "test", count) if layout.splits.is_dir() else []


def _measured(model: Path, layout: Layout) -> Benchmark | None:
    """Only of these very weights."""
    release = Release(model.resolve().parent)
    if release.folder.parent == layout.releases.resolve():
        return release.record.benchmark
    report = read_stored(ServingReport, layout.serving) if layout.serving.is_file() else None
    return report if report and report.model == identity_of(model) else None
