"""What the benchmarks that train share: the stages, run in a scratch folder with settings that can change."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from benchmarks.cells import read_log
from vocabx.config.sections.training import Finetune
from vocabx.config.settings import changed
from vocabx.corpus.excerpts import WINDOW_BYTES, windows
from vocabx.evaluation.results import Excess
from vocabx.model.load import load_model
from vocabx.stages.project import Project
from vocabx.training.finetune import train
from vocabx.training.packing import Example


def change(project: Project, settings: Mapping[str, object]) -> Project:
    project.params = changed(project.params, settings)
    return project


def trained(
    folder: Path, examples: Sequence[Example], new_ids: Sequence[int], recipe: Finetune
) -> tuple[PreTrainedModel, float]:
    """The model, and the seconds that its training took."""
    model, started = load_model(folder), time.perf_counter()
    list(train(model, examples, new_ids, recipe))
    return model, time.perf_counter() - started


def short_texts(log: Path, size: int = WINDOW_BYTES) -> list[str]:
    """A log of chats gives its users' text."""
    texts = (own.context[-1].content if own.context else own.answer for own in read_log(log))
    return [part.strip() for text in texts for part in windows(text, size) if part.strip()]


def shown(more: Excess) -> str:
    return "{:+.1f}% ({:+.1f}…{:+.1f})".format(more.percent, *more.interval)


def write_log(path: Path, records: Iterable[Any]) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path
