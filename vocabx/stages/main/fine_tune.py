"""Train one side: `adapted` from the resized model, or `control` from the base, with one recipe."""

import hashlib
import shutil
import sys

import polars as pl
from accelerate import PartialState

from vocabx.common.files import digest_of, replacing, replacing_folder
from vocabx.common.hub import WEIGHT_FILES, model_folder
from vocabx.config.layout import ADAPTED
from vocabx.model.load import load_model, save_model
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec
from vocabx.training import launch
from vocabx.training.checkpoint import Checkpoint
from vocabx.training.finetune import train
from vocabx.training.packing import Example


def run(project: Project, side: str) -> None:
    if launch.needs_launch():
        sys.exit(launch.relaunch("stages.fine_tune", side))
    params, layout, recipe = project.params, project.layout, project.params.finetune
    start = layout.resized if side == ADAPTED else model_folder(params.model.name, weights=True)
    codec = Codec(start)
    records = project.splits.records("train", params.sample.finetune_records)
    examples = [Example(*pair) for pair in codec.examples([record.conversation for record in records])]
    new_ids = codec.ids_beyond(Codec(model_folder(params.model.name)))
    if recipe.mode == "rows" and not new_ids:
        print(f"{side}: finetune.mode is rows, and there are no new ones, so the model stays as it is.")

    files = [*sorted(start.glob(WEIGHT_FILES[0])), *layout.fingerprints.glob("fine-tune.json")]
    inputs = hashlib.sha256(repr((digest_of(files), recipe, new_ids, examples)).encode()).hexdigest()
    checkpoint = Checkpoint(layout.locks / "vocabx-training" / side, inputs)
    model = load_model(start, device=PartialState().device if launch.is_launched() else None)
    losses = list(train(model, examples, new_ids, recipe, checkpoint, f"fine-tuning {side}"))
    if not PartialState().is_main_process:
        return
    with replacing_folder(layout.models / side) as folder:
        save_model(model, start, codec.end_id, folder)
    with replacing(layout.training / f"{side}.csv") as temporary:
        pl.DataFrame({"loss": losses}).with_row_index("step", offset=1).write_csv(temporary, float_precision=4)
    shutil.rmtree(checkpoint.folder, ignore_errors=True)
