"""What each part of distilling is worth: one student for each row, from a project's own baseline and its answers.

Each is scored on logged requests that it did not train on, by whether it would write the baseline's answer.
"""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import polars as pl
import torch
import typer
from transformers import PreTrainedModel

from benchmarks.cells import print_table
from vocabx.config.layout import CONTROL, Layout
from vocabx.config.settings import load_params
from vocabx.corpus.taught import Taught
from vocabx.model.load import load_model
from vocabx.stages.main import count, estimate, mine, resize, select
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.origins import base_pieces
from vocabx.training.distill import distill, divergences
from vocabx.training.loss import answer_logits
from vocabx.training.packing import pack
from vocabx.training.targets import TaughtExample, Translator, taught_examples

PARTS: dict[str, dict[str, object]] = {
    "whole": {},
    "no risk": {"select.risk_weight": 0.0},
    "tied": {"distill.untie": False},
    "no temperature": {"distill.temperature": 1.0},
    "frozen": {"distill.frozen_share": 0.4},
    "sampled": {"distill.keeps": "sampled"},
}


def _scores(model: PreTrainedModel, examples: Sequence[TaughtExample]) -> tuple[float, float, str]:
    same, nats = [], 0.0
    with torch.inference_mode():
        for row in pack(examples, 640):
            right = answer_logits(model, row).argmax(-1).cpu() == row.targets
            same += [bool(own.all()) for own in right.split([len(example.answer) for example in row.examples])]
            nats += divergences(model, row).sum().item()
    return fmean(len(own.answer) for own in examples), 100 * fmean(same), f"{nats / len(examples):.2f}"


def _trial(source: Layout, settings: Mapping[str, object], trained: int, scored: int) -> tuple[float, float, str]:
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        project = Project(load_params(source.params, settings), layout := Layout(Path(scratch)))
        for folder in (source.splits, source.taught, source.probe, source.models / CONTROL):
            (link := Path(scratch, folder.relative_to(source.params.parent))).parent.mkdir(exist_ok=True)
            link.symlink_to(folder.resolve())
        for stage in (mine.run, count.run, estimate.run, select.run, resize.run):
            stage(project)
        params, codec, model = project.params, Codec(layout.resized), load_model(layout.resized)
        taught = Taught(layout.taught)
        logged = taught.answers()[: taught.size("train")]
    if trained + scored > len(logged):
        raise typer.BadParameter(f"the baseline answered only {len(logged)} requests")
    pieces = base_pieces(project.base, codec.tokenizer)
    translator = Translator(codec, pieces, greedy=params.distill.keeps == "greedy")
    list(distill(model, translator, logged[:trained], [], params.finetune, params.distill))
    return _scores(model.eval(), taught_examples(Translator(codec, pieces), logged[-scored:], 0))


def main(project: Path, parts: list[str], trained: int = 1000, scored: int = 250) -> None:
    """PROJECT has run its teach stage. PARTS are among: whole, no risk, tied, no temperature, frozen, sampled."""
    rows = []
    for name, settings in [(name, PARTS[name]) for name in parts]:
        rows.append((name, *_trial(Layout(project), settings, trained, scored)))
        print_table(pl.DataFrame(rows, ["recipe", "answer tokens", "agreement", "nats an answer"], orient="row"))


if __name__ == "__main__":
    typer.run(main)
