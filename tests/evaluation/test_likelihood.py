"""Bits per byte, and multiple-choice questions."""

import json
import math

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from vocabx import VocabxError
from vocabx.config.sections.training import Finetune
from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.excerpts import windows
from vocabx.corpus.readers.questions import Question, read_questions
from vocabx.evaluation import lattice
from vocabx.evaluation.choices import Accuracy, accuracy, guessing
from vocabx.evaluation.likelihood import answer_bits, bits_per_byte, example_bits
from vocabx.model.load import load_model
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec
from vocabx.training.finetune import train
from vocabx.training.packing import Example

BELEBELE = {"flores_passage": "P", "question": "Q?", "correct_answer_num": "2"} | {
    f"mc_answer{n}": f"é{n}" for n in range(1, 5)
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.write_model("llama3_1", tmp_path_factory.mktemp("model"))


def written(path, records):
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    else:
        pl.DataFrame(records).write_csv(path, separator="\t" if path.suffix == ".tsv" else ";", include_bom=True)
    return path


@given(st.text("aб🙂 \n"), st.integers(4, 20))
def test_windows_lose_nothing_and_fit(text, size):
    pieces = list(windows(text, size))
    assert "".join(pieces) == text
    assert all(0 < len(piece.encode()) <= size for piece in pieces)


def test_a_model_that_knows_nothing_pays_for_each_token_alike(folder):
    model, codec = load_model(folder), Codec(folder)
    torch.nn.init.zeros_(model.lm_head.weight)
    texts = [Conversation((), "жол"), Conversation((Message("user", "a long prompt is free"),), "ab")]
    tokens = sum(len(answer) for _, answer in codec.examples(texts))
    assert bits_per_byte(model, codec, texts) == pytest.approx(tokens * math.log2(len(model.lm_head.weight)) / 8, 1e-4)


@pytest.mark.slow
def test_a_taught_model_is_told_from_one_at_chance(folder):
    pairs = [("red", "warm")] * 30 + [("blue", "cold")] * 10
    questions = [Question((Message("user", text),), ("cold", "mild", "warm"), label) for text, label in pairs]
    assert guessing(questions) == {"chance": 33.33, "commonest": 75}
    model, codec = load_model(folder), Codec(folder)

    def taught(some):
        examples = [Example(*pair) for pair in codec.examples([Conversation(q.context, q.answer) for q in some])]
        list(train(model, examples, [], Finetune(epochs=80, learning_rate=0.003, embedding_rate=0.003)))
        return accuracy(lambda choices: answer_bits(model, codec, choices), questions)

    assert taught(questions[:1]) == Accuracy(75, (59.81, 85.81), at_chance=True)
    assert taught(questions[29:31]) == Accuracy(100, (91.24, 100), at_chance=False)


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".tsv"])
def test_each_form_of_question_is_read(suffix, tmp_path):
    def read(*records):
        return read_questions(written(tmp_path / f"questions{suffix}", records))

    assert read(BELEBELE) == read(BELEBELE | {"correct_answer_num": 2})
    assert read(BELEBELE) == [Question((Message("user", "P\n\nQ?"),), ("é1", "é2", "é3", "é4"), "é2")]
    assert read({"Question": "Q?", "choices": '["a", 7]', "answer": 7}) == [
        Question((Message("user", "Q?"),), ("a", "7"), "7")
    ]
    first, _ = read({"category": "travel ", "text": "Go"}, {"category": "health", "text": "Ill"})
    system = Message("system", "Classify the topic of the text as one of: health, travel.")
    assert first == Question((system, Message("user", "Go")), ("health", "travel"), "travel")
    assert read({"prompt": "1", "completion": "b"}, {"prompt": "2", "completion": "a"})[0].choices == ("a", "b")


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([BELEBELE, BELEBELE | {"correct_answer_num": 0}], "line 2.*give 1, 2, 3 or 4"),
        ([BELEBELE | {"mc_answer3": " "}], '"mc_answer3" is missing'),
        ([{"question": "Q?", "choices": ["a", "b"], "answer": 1}], "not among the choices"),
        ([{"text": "no label"}], "both a question and an answer"),
        ([{"prompt": "a", "completion": f"free text {n}"} for n in range(60)], "60 distinct answers"),
        *(
            ([{"prompt": "a", "completion": label} for label in ("sí", twin, "no")], "unify them")
            for twin in ("Sí", "sí.", "si\u0301", "\uff53í")
        ),
        ([], "from 1 to"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(records, cause, tmp_path):
    with pytest.raises(VocabxError, match=cause):
        read_questions(written(tmp_path / "questions.jsonl", records))


def every_split(text, ids):
    if not text:
        yield []
    for end in range(1, len(text) + 1):
        for token in ids.get(text[:end], ()):
            yield from ([token, *rest] for rest in every_split(text[end:], ids))


@pytest.mark.parametrize("family", ["llama3_1", "smollm2", "llama2"])
def test_the_sum_over_splits_is_the_one_that_listing_them_gives(family, tmp_path, monkeypatch):
    monkeypatch.setattr(lattice, "MIN_SHARE", -math.inf)
    model, codec = load_model(tiny.write_model(family, tmp_path, initializer_range=0.1)), Codec(tmp_path)
    base = Base(str(tmp_path))
    ids = {}
    for token in range(base.own_size):
        ids.setdefault(base.bytes_of(token), []).append(token)
    # One long token is far likelier than its pieces, unless the model has a taste for short ones.
    model.lm_head.bias = torch.nn.Parameter(torch.tensor([-7.0 * len(base.bytes_of(n)) for n in range(base.own_size)]))
    texts = [Conversation((), "the"), Conversation((Message("user", "which window?"),), "stone")]
    exact = []
    for prompt, (*answer, end) in codec.examples(texts):
        splits = every_split(b"".join(map(base.bytes_of, answer)), ids)
        exact.append(-np.logaddexp2.reduce(-example_bits(model, [Example(prompt, [*split, end]) for split in splits])))
    one_split = answer_bits(model, codec, texts)
    draws = lattice.summed_bits(model, tmp_path, texts * 100).reshape(100, 2)
    assert (draws <= one_split + 0.3).all()
    assert (one_split - exact).max() > 1
    assert math.log2(100) - np.logaddexp2.reduce(-draws) == pytest.approx(exact, abs=0.4)


def test_a_short_window_cannot_hold_the_splits(tmp_path):
    model = load_model(tiny.write_model("gemma3", tmp_path, sliding_window=5))
    with pytest.raises(VocabxError, match=r"evaluate\.all_splits"):
        lattice.summed_bits(model, tmp_path, [Conversation((), "the slow river")])
