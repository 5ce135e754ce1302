"""`vocabx export`: a model's GGUF file, its drafter's, and a card with the commands that serve them."""

from pathlib import Path

from vocabx.common.errors import VocabxError
from vocabx.common.files import write_text
from vocabx.config.layout import Layout
from vocabx.config.settings import load_params
from vocabx.config.stored import read_stored
from vocabx.evaluation.results import Benchmark, ServingReport
from vocabx.model.identity import identity_of
from vocabx.operating.releases import Release
from vocabx.report.card import model_card
from vocabx.research.ubtree.gguf_file import export_drafter
from vocabx.serving.commands import serving_commands
from vocabx.serving.gguf.file import IDS_ONLY_SUFFIX, K_QUANTS, export
from vocabx.serving.gguf.tokens import IDS_ONLY


def export_all(model: Path, precision: str, folder: Path, drafter: Path | None) -> list[str]:
    """Gives the lines to show."""
    if not model.is_dir():
        raise VocabxError(f"there is no model at {model}; run `vocabx run fine-tune`, or name a model folder")
    layout = Layout()
    program = load_params(layout.params).serve.program if precision in K_QUANTS and layout.params.is_file() else None
    draft = export_drafter(drafter, model, folder) if drafter else None
    file = export(model, precision, folder, program)
    commands, note = serving_commands(model, file, draft), ""
    if file.name.endswith(IDS_ONLY_SUFFIX):
        note = f"{IDS_ONLY} For a file that takes plain text, set select.write_only=true, or select.method=merges."
    else:
        write_text(file.with_suffix(".Modelfile"), f'FROM "./{file.name}"\n')
    write_text(card := file.with_suffix(".md"), model_card(file.stem, commands, _measured(model, layout), note))
    written = [f"Wrote {path}" for path in (file, draft, card) if path]
    return [*written, *filter(None, [note]), *(f"{engine}: {command}" for engine, command in commands.items())]


def _measured(model: Path, layout: Layout) -> Benchmark | None:
    """Only of these very weights."""
    if (release := Release(model.resolve().parent)).folder.parent == layout.releases.resolve():
        return release.record.benchmark
    report = read_stored(ServingReport, layout.serving) if layout.serving.is_file() else None
    return report if report and report.model == identity_of(model) else None
