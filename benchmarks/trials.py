"""What the benchmarks that train share: the stages, run in a scratch folder with settings that can change."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from vocabx.config.params import Finetune
from vocabx.config.settings import changed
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


def write_log(path: Path, records: Iterable[Any]) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path
