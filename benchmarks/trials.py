"""What the benchmarks that train share: the stages, run in a scratch folder with settings that can change."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from transformers import PreTrainedModel

from benchmarks.logs import read_log
from vocabx.config.sections.training import Finetune
from vocabx.config.settings import changed
from vocabx.corpus.excerpts import WINDOW_BYTES, windows
from vocabx.evaluation.results import Excess
from vocabx.model.load import load_model
from vocabx.stages.project import Project
from vocabx.training.finetune import train
from vocabx.training.packing import Example


class Trained(NamedTuple):
    model: PreTrainedModel
    seconds: float


def change(project: Project, settings: Mapping[str, object]) -> Project:
    project.params = changed(project.params, settings)
    return project


def trained(folder: Path, examples: Sequence[Example], new_ids: Sequence[int], config: Finetune) -> Trained:
    model = load_model(folder)
    started = time.perf_counter()
    list(train(model, examples, new_ids, config))
    return Trained(model, time.perf_counter() - started)


def short_texts(log: Path, size: int = WINDOW_BYTES) -> list[str]:
    """A log of chats gives its users' text."""
    texts = (
        conversation.context[-1].content if conversation.context else conversation.answer
        for conversation in read_log(log)
    )
    return [part.strip() for text in texts for part in windows(text, size) if part.strip()]


def shown(excess: Excess) -> str:
    return "{:+.1f}% ({:+.1f}…{:+.1f})".format(excess.percent, *excess.interval)
