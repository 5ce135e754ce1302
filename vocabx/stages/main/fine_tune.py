"""Make one side: `adapted` from the resized model, or `control` from the base, which stays as it is if it is served."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path

import polars as pl
from accelerate import PartialState

from vocabx.common.files import replacing_folder, write_text
from vocabx.common.hub import NAMED_TEMPLATES, WEIGHT_FILES, copy_files, model_folder
from vocabx.config.layout import ADAPTED, CONTROL
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.taught import Answer, Taught
from vocabx.model.load import free_device_memory, load_model, save_model
from vocabx.model.weights import weights_folder
from vocabx.serving.teacher import Teacher
from vocabx.stages import needs
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.origins import base_pieces
from vocabx.training import launch
from vocabx.training.checkpoint import resuming
from vocabx.training.distill import distill
from vocabx.training.finetune import train
from vocabx.training.keys import with_known_keys
from vocabx.training.loss import token_losses
from vocabx.training.packing import Example
from vocabx.training.replay import replay_losses, with_replay
from vocabx.training.targets import Translator

REPLAYED_TOKENS, REPLAYED_BYTES = 96, 400  # in one text, about
MUSING_BATCH = 64


def run(project: Project, side: str) -> None:
    start = project.layout.resized if side == ADAPTED else weights_folder(project.params.model.name)
    if side == CONTROL and project.params.model.served:
        with replacing_folder(project.layout.models / side) as folder:
            copy_files(start, [*WEIGHT_FILES, "*.json", "*.jinja", NAMED_TEMPLATES, "*.txt", "*.model", "*.py"], folder)
        _write_curve(project, side, [])
    else:
        launch.relaunch("stages.fine_tune", side)
        _train(project, side, start)


def _train(project: Project, side: str, start: Path) -> None:
    params, layout, recipe, codec = project.params, project.layout, project.params.finetune, Codec(start)
    size, machine = needs.Size.of(project.base), needs.Machine.here()
    heaviest = needs.heaviest_recipe(params) if side == ADAPTED else recipe
    if warning := needs.memory_warning(size, heaviest, machine):
        print(f"warning: {warning}", file=sys.stderr)
    recipe = recipe.model_copy(update={"sharded": needs.shards_for(size, heaviest, machine) > 1})
    source = project.learned if side == ADAPTED else project.splits
    files = [
        *sorted(start.glob(WEIGHT_FILES[0])),
        *sorted(start.glob("*tokenizer.json")),
        *sorted(source.folder.iterdir()),
    ]
    files += [*layout.fingerprints.glob("fine-tune.json"), *sorted(layout.splits.iterdir())]
    device = PartialState().device if launch.is_launched() else None  # which also makes it this process's own GPU
    replayed = _replayed(project)
    free_device_memory()
    model = load_model(start, device=device)
    with resuming(layout, side, files, recipe, params.distill, params.sample.finetune_records) as checkpoint:
        if isinstance(source, Taught):
            labelled = _labelled(project, codec) if params.distill.label_weight and not params.model.served else []
            answers = source.answers()
            asked = any(answer.conversation.context for answer in answers)  # plain text has no greedy answer to keep
            translator = _translator(project, side, codec, greedy=asked and params.distill.keeps == "greedy")
            if asked and params.distill.known_keys:
                answers = with_known_keys(answers, project.base.bytes_of)
            losses = list(distill(model, translator, answers + replayed, labelled, recipe, params.distill, checkpoint))
        else:
            new_ids = codec.ids_beyond(Codec(model_folder(params.model.name)))
            if recipe.mode == "rows" and not new_ids:
                print(f"{side}: finetune.mode is rows, and there are no new ones, so the model stays as it is.")
            examples: Sequence[Example] = _labelled(project, codec)
            if replayed:  # one pass over all epochs' labels, so that no replayed text is read twice
                examples = with_replay([*examples] * recipe.epochs, _translator(project, side, codec), replayed)
                recipe = recipe.model_copy(update={"epochs": 1})
            loss = replay_losses if replayed else token_losses
            losses = list(train(model, examples, new_ids, recipe, checkpoint, f"fine-tuning {side}", loss))
        if PartialState().is_main_process:
            with replacing_folder(layout.models / side) as folder:
                save_model(model, start, codec.end_id, folder)
            _write_curve(project, side, losses)
        PartialState().wait_for_everyone()  # the checkpoint goes only once the model is saved


def _translator(project: Project, side: str, codec: Codec, *, greedy: bool = False) -> Translator:
    base = project.base
    pieces = base_pieces(base, codec.tokenizer) if side == ADAPTED else [[token] for token in range(base.own_size)]
    return Translator(codec, pieces, greedy=greedy)


def _seen(project: Project) -> list[Conversation]:
    """The records that the control learns from. No side sees another label."""
    return [record.conversation for record in project.splits.records("train", project.params.sample.finetune_records)]


def _labelled(project: Project, codec: Codec) -> list[Example]:
    return [Example(*pair) for pair in codec.examples(_seen(project))]


def _replayed(project: Project) -> list[Answer]:
    """The same for both sides."""
    params = project.params
    if not params.finetune.replay_share:
        return []
    share = params.finetune.replay_share * params.finetune.epochs
    size = share * sum(len(own.answer.encode()) for own in _seen(project))
    teacher = Teacher(weights_folder(params.model.name), MUSING_BATCH, REPLAYED_TOKENS)
    return list(teacher.musings(math.ceil(size / REPLAYED_BYTES)))


def _write_curve(project: Project, side: str, losses: Sequence[float]) -> None:
    curve = pl.DataFrame({"loss": losses}, {"loss": pl.Float64}).with_row_index("step", offset=1)
    write_text(project.layout.training / f"{side}.csv", curve.write_csv(float_precision=4))
