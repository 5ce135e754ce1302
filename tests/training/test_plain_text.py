"""On plain text, the base teaches: by its reading of the logs, and by its own writing, which is replayed."""

import math
from collections import Counter

import pytest

from tests import samples, tiny
from vocabx import VocabxError
from vocabx.config.layout import ADAPTED, CONTROL, Layout
from vocabx.config.sections.training import Finetune
from vocabx.config.settings import changed, make_params
from vocabx.corpus.conversation import Conversation
from vocabx.distill.teacher import Teacher
from vocabx.evaluation.likelihood import answer_bits, bits_per_byte
from vocabx.model.load import is_tied, load_model, save_model
from vocabx.stages.main import count, estimate, fine_tune, mine, resize, sample, select, teach
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec
from vocabx.training.finetune import train
from vocabx.training.packing import Example
from vocabx.training.replay import ReplayedExample

pytestmark = pytest.mark.slow
ENGLISH = [Conversation((), record["text"][:200]) for record in samples.passages(240)]
RATES = {"learning_rate": 0.003, "embedding_rate": 0.003}


@pytest.fixture(scope="module")
def english(tmp_path_factory):
    start, folder = tiny.write_model("smollm2", tmp_path_factory.mktemp("start")), tmp_path_factory.mktemp("english")
    model, codec = load_model(start), Codec(start)
    list(train(model, [Example(*pair) for pair in codec.examples(ENGLISH[:200])], [], Finetune(epochs=5, **RATES)))
    save_model(model, start, codec.eos_token_id, folder)
    return folder


def sampled(folder, model, texts, settings):
    log = samples.write_log(folder / "log.jsonl", [{"text": text} for text in texts])
    given = {
        "corpus.path": str(log),
        "model.name": str(model),
        "select.prune": False,
        "resize.init": "weighted",
        "finetune.objective": "labels",
    }
    sample.run(project := Project(make_params(given | {"select.new_tokens": 30} | settings), Layout(folder)))
    return project


def bits(folder, texts):
    return bits_per_byte(load_model(folder), Codec(folder), texts)


def test_a_reading_has_the_probability_of_each_token(english):
    teacher = Teacher(english)
    [scored] = teacher.score(ENGLISH[-1:])
    [expected] = answer_bits(teacher.model, teacher.codec, ENGLISH[-1:])
    assert -sum(map(math.log2, scored.completion.probs)) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("side", [CONTROL, ADAPTED])
def test_replay_keeps_the_language_that_the_logs_lack(english, tmp_path, side):
    settings = {f"finetune.{key}": value for key, value in RATES.items()} | {"finetune.epochs": 3}
    project, lost = sampled(tmp_path, english, samples.kazakh(200), settings), {}
    for stage in (mine, count, estimate, select, resize) if side == ADAPTED else ():
        stage.run(project)
    new = list(project.splits.conversations("test"))
    for share in (0.0, 1.0):
        fine_tune.run(Project(changed(project.params, {"finetune.replay_share": share}), project.layout), side)
        lost[share] = bits(project.layout.models / side, ENGLISH[200:]) - bits(english, ENGLISH[200:])
        assert bits(project.layout.models / side, new) < bits(english, new) / 3
    assert lost[1.0] < lost[0.0] / 2


def test_each_epoch_replays_text_of_its_own(english, tmp_path, monkeypatch):
    project, read = sampled(tmp_path, english, samples.kazakh(40), {"finetune.replay_share": 1.0}), []
    monkeypatch.setattr(
        fine_tune, "train", lambda _model, examples, _ids, recipe, *_: read.append(examples * recipe.epochs) or []
    )
    for epochs in (1, 3):
        fine_tune.run(Project(changed(project.params, {"finetune.epochs": epochs}), project.layout), CONTROL)
    labels = [sum(not isinstance(example, ReplayedExample) for example in examples) for examples in read]
    once, thrice = (
        Counter(tuple(example.answer) for example in examples if isinstance(example, ReplayedExample))
        for examples in read
    )
    assert labels[1] == 3 * labels[0] > 0
    assert len(thrice) == thrice.total() == pytest.approx(3 * len(once), abs=2)


@pytest.mark.parametrize("untie", [False, True])
def test_a_model_that_learns_labels_gets_its_own_head_on_request(english, tmp_path, untie):
    project = sampled(tmp_path, english, samples.kazakh(40), {"resize.untie": untie})
    for stage in (mine, count, estimate, select, resize):
        stage.run(project)
    fine_tune.run(project, ADAPTED)
    assert is_tied(load_model(project.layout.models / ADAPTED)) != untie


def test_replay_needs_the_tokens_that_pruning_drops():
    with pytest.raises(VocabxError, match=r"select\.prune"):
        make_params({"finetune.replay_share": 0.1})


def test_a_served_model_is_distilled_on_plain_text(english, tmp_path):
    settings = {"model.served": True, "finetune.objective": "distill", "select.risk_weight": 0.0, "distill.epochs": 4}
    project = sampled(
        tmp_path, english, [text.answer for text in ENGLISH[:200]], settings | {"distill.learning_rate": 1e-3}
    )
    fine_tune.run(project, CONTROL)
    for stage in (teach, mine, count, estimate):
        stage.run(project)
    result = select.run(project)
    resize.run(project)
    fine_tune.run(project, ADAPTED)
    started, taught = (
        bits(folder, ENGLISH[200:]) for folder in (project.layout.resized, project.layout.models / ADAPTED)
    )
    assert result.answer_tokens < 0.8 * result.base_answer_tokens
    assert taught - bits(english, ENGLISH[200:]) < (started - bits(english, ENGLISH[200:])) / 3
