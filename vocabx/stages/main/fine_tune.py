"""Train one side: `adapted` from the resized model, or `control` from the base, with one recipe."""

import polars as pl
from accelerate import PartialState

from vocabx.common.files import replacing_folder, write_text
from vocabx.common.hub import WEIGHT_FILES, model_folder
from vocabx.config.layout import ADAPTED
from vocabx.model.load import load_model, save_model
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec
from vocabx.training import launch
from vocabx.training.checkpoint import resuming
from vocabx.training.finetune import train
from vocabx.training.packing import Example


def run(project: Project, side: str) -> None:
    launch.relaunch("stages.fine_tune", side)
    params, layout, recipe = project.params, project.layout, project.params.finetune
    start = layout.resized if side == ADAPTED else model_folder(params.model.name, weights=True)
    codec = Codec(start)
    records = project.splits.records("train", params.sample.finetune_records)
    examples = [Example(*pair) for pair in codec.examples([record.conversation for record in records])]
    new_ids = codec.ids_beyond(Codec(model_folder(params.model.name)))
    if recipe.mode == "rows" and not new_ids:
        print(f"{side}: finetune.mode is rows, and there are no new ones, so the model stays as it is.")

    files = [*sorted(start.glob(WEIGHT_FILES[0])), *layout.fingerprints.glob("fine-tune.json")]
    model = load_model(start, device=PartialState().device if launch.is_launched() else None)
    with resuming(layout, side, files, recipe, new_ids, examples) as checkpoint:
        losses = list(train(model, examples, new_ids, recipe, checkpoint, f"fine-tuning {side}"))
        if PartialState().is_main_process:
            with replacing_folder(layout.models / side) as folder:
                save_model(model, start, codec.end_id, folder)
            curve = pl.DataFrame({"loss": losses}).with_row_index("step", offset=1)
            write_text(layout.training / f"{side}.csv", curve.write_csv(float_precision=4))
        PartialState().wait_for_everyone()  # the checkpoint goes only once the model is saved
