"""What the benchmarks of distilling share: a student of a project's baseline, under other settings, and its drift."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import torch
import typer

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
from vocabx.training.targets import Translator, taught_examples


@contextmanager
def varied(source: Layout, settings: Mapping[str, object]) -> Iterator[Project]:
    """A scratch project with the source's baseline and answers, and its own candidates."""
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        project = Project(load_params(source.params, settings), Layout(Path(scratch)))
        for folder in (source.splits, source.taught, source.models / CONTROL):
            (link := Path(scratch, folder.relative_to(source.params.parent))).parent.mkdir(exist_ok=True)
            link.symlink_to(folder.resolve())
        for stage in (mine, count, estimate):
            stage.run(project)
        yield project


def student_places(project: Project, trained: int, scored: int) -> pl.DataFrame:
    """Train on the first answers, and follow the last: a row for each token that the student is to write.

    It has its `answer`, the tokens `read` before that, its `token` and `pieces`, the divergence in `nats`, and whether
    the student would rather write other text, and so `departs`.
    """
    select.run(project)
    resize.run(project)
    params, layout = project.params, project.layout
    codec, model, taught = Codec(layout.resized), load_model(layout.resized), Taught(layout.taught)
    if trained + scored > len(logged := taught.answers()[: taught.size("train")]):
        raise typer.BadParameter(f"the baseline answered only {len(logged)} requests")
    pieces = base_pieces(project.base, codec.tokenizer)
    translator = Translator(codec, pieces, greedy=params.distill.keeps == "greedy")
    list(distill(model, translator, logged[:trained], [], params.finetune, params.distill))

    examples, written, nats = taught_examples(Translator(codec, pieces), logged[-scored:], 0), [], []
    with torch.inference_mode():
        for row in pack(examples, max(640, *(len(own.prompt) + len(own.answer) for own in examples))):
            written += answer_logits(model.eval(), row)[:, : len(pieces)].argmax(-1).tolist()
            nats += divergences(model, row).tolist()
    rows, places = [], zip(written, nats, strict=True)
    for number, example in enumerate(examples):
        rest = [piece for token in example.answer for piece in pieces[token]]
        for token, (own, divergence) in zip(example.answer, places, strict=False):
            departs = rest[: len(pieces[own])] != list(pieces[own])
            rows.append((number, len(example.prompt), token, len(pieces[token]), divergence, departs))
            del rest[: len(pieces[token])]
    return pl.DataFrame(rows, ["answer", "read", "token", "pieces", "nats", "departs"], orient="row")


def by_answer(places: pl.DataFrame) -> pl.DataFrame:
    sums = pl.sum("pieces", "nats", "departs")
    return places.group_by("answer", maintain_order=True).agg(pl.first("read"), sums, written=pl.len())
