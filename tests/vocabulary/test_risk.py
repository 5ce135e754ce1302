"""Selection for a teacher: tokens begin at its decisions, and what it reads stays as it was."""

import pytest

from tests import samples
from vocabx.config.layout import Layout
from vocabx.config.settings import changed, make_params
from vocabx.corpus.taught import Answer, write_taught
from vocabx.stages.main import count, estimate, mine, sample, select
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec
from vocabx.vocabulary.selection.choice import choose

SURE, UNSURE = 0.9999, 0.4
OPENING, CLOSING = "in Zürich the river is", " and the window is closed"


@pytest.fixture(scope="module")
def taught(base, tmp_path_factory):
    """The teacher is unsure only of the word between a fixed opening and a fixed closing."""
    folder = tmp_path_factory.mktemp("taught")
    words = [" red", " slow"] * 60
    records = (samples.chat(f"Tell me of garden {n}", OPENING + word + CLOSING) for n, word in enumerate(words))
    settings = {"corpus.path": str(samples.write_log(folder / "log.jsonl", records)), "model.name": base.name}
    project = Project(
        make_params(settings | {"finetune.objective": "distill", "select.new_tokens": 60}), Layout(folder)
    )
    sample.run(project)
    codec, logged = Codec(base.folder), list(project.splits.records("train"))
    decision, answers = len(codec.tokenizer.encode(OPENING, add_special_tokens=False)), []
    for record, (_, ids) in zip(logged, codec.examples([own.conversation for own in logged]), strict=True):
        chances = [UNSURE if place == decision else SURE for place in range(len(ids))]
        answers.append((record, Answer(record.conversation, ids, ids, chances)))
    project.layout.taught.mkdir()
    write_taught(project.splits, {"train": answers}, [], project.layout.taught)
    for stage in (mine, count, estimate):
        stage.run(project)
    return project


def chosen(project, **settings):
    select.run(Project(changed(project.params, {f"select.{k}": v for k, v in settings.items()}), project.layout))
    return Codec(project.layout.tokenizer)


def split(codec, text):
    return [codec.text([token]) for token in codec.tokenizer.encode(text, add_special_tokens=False).ids]


def test_a_token_begins_at_a_decision_unless_risk_is_free(taught):
    answer = OPENING + " slow" + CLOSING
    assert split(chosen(taught, risk_weight=0), answer) == [answer]
    assert split(chosen(taught, risk_weight=30), answer) == [OPENING, " slow" + CLOSING]


@pytest.mark.parametrize("reading", [True, False])
def test_a_token_that_is_only_read_has_no_risk(taught, base, reading):
    problem = select.problem_of(taught).choosing(write_only=False, risk_weight=1e6).planning(reading=reading)
    own, plain = (
        len(own.encode("Tell me of garden 7", add_special_tokens=False)) for own in (choose(problem), base.tokenizer)
    )
    assert (own < plain) == reading


def test_the_system_prompt_and_words_that_the_logs_lack_keep_their_split(taught, base):
    codec, plain = chosen(taught), Codec(base.folder)
    for text in (samples.SYSTEM, "Tell me of", "assistant will answer in the order, thank you"):
        assert split(codec, text) == split(plain, text)
    assert len(split(codec, " мама мыла раму")) > len(split(plain, " мама мыла раму"))
