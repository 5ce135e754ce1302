"""Train one side: `adapted` from the resized model, or `control` from the base, with one recipe."""

import polars as pl

from vocabx.files import replacing, replacing_folder
from vocabx.hub import model_folder
from vocabx.model.codec import Codec
from vocabx.model.finetune import step_count, train
from vocabx.model.loading import load_model, save_model
from vocabx.model.packing import Example
from vocabx.progress import tracked
from vocabx.stages.project import Project
from vocabx.vocabulary.base import load_tokenizer


def run(project: Project, side: str) -> None:
    params, layout = project.params, project.layout
    start = layout.resized if side == "adapted" else model_folder(params.model.name, weights=True)
    codec = Codec(start)
    records = project.splits.records("train", params.sample.finetune_records)
    examples = [Example(*pair) for pair in codec.examples([record.conversation for record in records])]
    model = load_model(start, training=True)
    known = load_tokenizer(model_folder(params.model.name)).get_vocab()
    new_ids = sorted(number for token, number in codec.tokenizer.get_vocab().items() if token not in known)
    steps = train(model, examples, new_ids, params.finetune)
    losses = list(tracked(steps, f"fine-tuning {side}", step_count(len(examples), params.finetune)))
    last = losses[-max(1, len(losses) // 10) :]
    print(f"{side}: loss per answer {sum(last) / len(last):.2f} over the last tenth of the steps")
    with replacing_folder(layout.models / side) as folder:
        save_model(model, start, codec.end_id, folder)
    with replacing(layout.training / f"{side}.csv") as draft:
        pl.DataFrame({"loss": losses}).with_row_index("step", offset=1).write_csv(draft, float_precision=4)
