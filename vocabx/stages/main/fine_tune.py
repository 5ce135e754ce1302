"""Make one side: `adapted` from the resized model, or `control` from the base, which stays as it is if it is served."""

import math
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import polars as pl
from accelerate import PartialState
from transformers import PreTrainedModel

from vocabx.common.files import read_json, replacing_folder, write_text
from vocabx.common.hub import NAMED_TEMPLATES, WEIGHT_FILES, copy_files, model_folder
from vocabx.config.layout import ADAPTED, CONTROL
from vocabx.config.sections.training import Finetune
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.taught import TeacherDataset
from vocabx.distill.align import TokenAligner
from vocabx.distill.augment import Augmenter
from vocabx.distill.config import DistillConfig
from vocabx.distill.operating_point import AIM, requests_needed
from vocabx.distill.replay_text import sample_replay
from vocabx.distill.trainer import DistillResult, distill
from vocabx.distill.vocabulary import write_without
from vocabx.model.load import free_device_memory, load_model, save_model
from vocabx.model.resize import drop_rows
from vocabx.model.weights import weights_folder
from vocabx.stages import needs
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.origins import base_pieces
from vocabx.training import launch
from vocabx.training.checkpoint import Checkpoint, resuming
from vocabx.training.finetune import label_loss, train
from vocabx.training.packing import Example
from vocabx.training.replay import replay_loss
from vocabx.vocabulary.candidates.mine import FINDINGS_FILE

REPLAYED_BYTES = 400  # in one text, about
CURVE_SCHEMA = pl.Schema(
    {
        "step": pl.Int64,
        "examples": pl.Int64,
        "agreement": pl.Float64,
        "loss": pl.Float64,
        "loss_high": pl.Float64,
        "answer_tokens": pl.Float64,
        "taught_tokens": pl.Float64,
        "dropped": pl.Int64,
    }
)


def run(project: Project, side: str) -> None:
    start = project.layout.resized if side == ADAPTED else weights_folder(project.params.model.name)
    if side == CONTROL and project.params.model.served:
        with replacing_folder(project.layout.models / side) as folder:
            copy_files(start, [*WEIGHT_FILES, "*.json", "*.jinja", NAMED_TEMPLATES, "*.txt", "*.model", "*.py"], folder)
        _write_curves(project, side, DistillResult())
    else:
        launch.relaunch("stages.fine_tune", side)
        _train(project, side, start)


def _train(project: Project, side: str, start: Path) -> None:
    params, layout = project.params, project.layout
    codec = Codec(start)
    distills = side == ADAPTED and params.distills
    config = _fitted_to_machine(project, params.student if distills else params.finetune)
    dataset = project.learned if side == ADAPTED else project.splits
    inputs = [*sorted(start.glob(WEIGHT_FILES[0])), *sorted(start.glob("*tokenizer.json"))]
    inputs += [*sorted(dataset.folder.iterdir()), *layout.fingerprints.glob("fine-tune.json")]
    settings = (params.distill, params.promote.tolerance) if distills else params.sample.finetune_records
    device = launch.join()
    replayed = [] if distills else _replayed(project, codec)
    free_device_memory()
    model = load_model(start, device=device)
    with resuming(layout, side, inputs, config, settings) as checkpoint:
        if distills:
            result = _distill(project, model, codec, config, checkpoint)
        else:
            result = DistillResult(_learn_labels(project, side, model, codec, replayed, config, checkpoint))
        if PartialState().is_main_process:
            with replacing_folder(layout.models / side) as folder:
                drop_rows(model, result.dropped, codec.tokenizer.get_vocab_size())
                save_model(model, start, codec.eos_token_id, folder, temperature=project.splits.temperature)
                if result.dropped:
                    findings = read_json(layout.candidates / FINDINGS_FILE)
                    write_without(project.base, codec, result.dropped, findings, folder)
            _write_curves(project, side, result)
        PartialState().wait_for_everyone()  # the checkpoint goes only once the model is saved


def _fitted_to_machine(project: Project, config: Finetune) -> Finetune:
    size = needs.Size.of(project.base)
    machine = needs.Machine.here()
    warning = needs.memory_warning(size, config, machine)
    if warning:
        print(f"warning: {warning}", file=sys.stderr)
    return config.model_copy(update={"sharded": needs.shards_for(size, config, machine) > 1})


def _distill(
    project: Project, model: PreTrainedModel, codec: Codec, body: Finetune, checkpoint: Checkpoint
) -> DistillResult:
    params, base = project.params, project.base
    dataset = TeacherDataset(project.layout.taught)
    requests = dataset.size("train")
    # Plain text is no greedy answer: the teacher's true probabilities are the target.
    is_plain_text = not any(conversation.context for conversation in dataset.conversations("train"))
    config = DistillConfig.of(params, model, requests, temperature=1.0 if is_plain_text else dataset.temperature)
    aligner = TokenAligner(base, base_pieces(base, codec.tokenizer), whole_words=params.select.method == "vocabx")
    augmenter = Augmenter(base, model.config.get_text_config().max_position_embeddings)
    result = distill(model, codec, aligner, augmenter, dataset.files("train"), body, config, checkpoint)
    if result.curve and result.curve[-1].loss > AIM * config.tolerance and PartialState().is_main_process:
        needed = requests_needed(result.curve, requests, config.tolerance)
        print(
            f"On validation requests, the student does not hold well within promote.tolerance. Its curve predicts that "
            f"this would take about {needed:,} requests, where it had {requests:,}; more distill.epochs help too.",
            file=sys.stderr,
        )
    return result


def _learn_labels(
    project: Project,
    side: str,
    model: PreTrainedModel,
    codec: Codec,
    replayed: Sequence[Example],
    config: Finetune,
    checkpoint: Checkpoint,
) -> list[float]:
    new_ids = codec.ids_beyond(Codec(model_folder(project.params.model.name)))
    if config.mode == "rows" and not new_ids:
        print(f"{side}: finetune.mode is rows, and there are no new ones, so the model stays as it is.")
    examples = [Example(prompt, answer) for prompt, answer in codec.examples(_labelled(project))]
    if replayed:  # one pass over all epochs' labels, so that no replayed text is read twice
        examples = [*examples * config.epochs, *replayed]
        config = config.model_copy(update={"epochs": 1})
    loss = replay_loss if replayed else label_loss
    return list(train(model, examples, new_ids, config, checkpoint, f"fine-tuning {side}", loss))


def _labelled(project: Project) -> list[Conversation]:
    """The records that the control learns from. No side sees another label."""
    return [record.conversation for record in project.splits.records("train", project.params.sample.finetune_records)]


def _replayed(project: Project, codec: Codec) -> Sequence[Example]:
    """The same texts for both sides."""
    config = project.params.finetune
    if not config.replay_share:
        return []
    labelled_bytes = sum(len(conversation.answer.encode()) for conversation in _labelled(project))
    count = math.ceil(config.replay_share * config.epochs * labelled_bytes / REPLAYED_BYTES)
    return list(sample_replay(weights_folder(project.params.model.name), codec, count))


def _write_curves(project: Project, side: str, result: DistillResult) -> None:
    losses = pl.DataFrame({"loss": result.losses}, {"loss": pl.Float64}).with_row_index("step", offset=1)
    write_text(project.layout.training / f"{side}.csv", losses.write_csv(float_precision=4))
    checks = pl.DataFrame([asdict(check) | {"dropped": len(check.dropped)} for check in result.curve], CURVE_SCHEMA)
    write_text(project.layout.training / f"{side}-validation.csv", checks.write_csv(float_precision=2))
