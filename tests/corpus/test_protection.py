import json

import pytest

import vocabx
from tests import samples
from vocabx import VocabxError
from vocabx.config.sections.protect import Protect
from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.fields import values_of
from vocabx.corpus.protection import find_protection
from vocabx.tokenizer.base import load_tokenizer

ANSWER = '{"version": "v2", "topic": "RefundRequest", "score": 160, "city": "Český Krumlov"}'


def pieces(folder, text):
    tokenizer = load_tokenizer(folder)
    return [tokenizer.decode([number]) for number in tokenizer.encode(text, add_special_tokens=False).ids]


def conversations(answers, request="?"):
    return [Conversation((Message("user", request),), answer) for answer in answers]


def test_decisions_are_found_and_a_fixed_field_is_envelope(qwen, built):
    for settings, decisions in ({}, ["score"]), ({"protect__decisions": "auto"}, ["score", "topic"]):
        found = json.loads((built(qwen, "tickets", **settings) / "vocabulary.json").read_bytes())
        assert (found["decisions"], found["envelope"]) == (decisions, ["version"])


def test_a_decision_is_a_token_of_its_own(base, built):
    split = pieces(built(base.name, "tickets", protect__decisions="auto"), ANSWER)
    assert split[:2] == ['{"version": "v2", "topic": "', "RefundRequest"]
    if base.family.words.fullmatch(" 160"):  # GPT-2's word, which keeps the base's split
        assert split[2:5] == ['", "score":', *pieces(base.folder, " 160")[:2]]
    else:
        assert split[2:4] == ['", "score": ', "160"]


def test_a_scores_digits_keep_the_bases_split_elsewhere(base, built):
    text = "Ticket 160 of 160"
    adapted = [piece for piece in pieces(built(base.name, "tickets"), text) if piece.isdigit()]
    assert adapted == [piece for piece in pieces(base.folder, text) if piece.isdigit()]


@pytest.mark.parametrize("text", [ANSWER, "Ticket 7 from Český Krumlov: red"])
def test_a_copied_value_keeps_its_split_on_both_sides(base, built, text):
    def within_city(folder):
        encoding = load_tokenizer(folder).encode(text, add_special_tokens=False)
        start = text.index("Český")
        return [span for span in encoding.offsets if span[1] > start and span[0] < start + len("Český Krumlov")]

    assert within_city(built(base.name, "tickets")) == within_city(base.folder)


@pytest.mark.parametrize(("copies", "joined"), [("values", True), (True, False)])
def test_quoted_prose_keeps_its_split_only_if_asked(qwen, tmp_path, copies, joined):
    passage = "the stone is under the garden window"
    # Neither one answer that is copied whole, nor a colon in a sentence, makes a field of copied values.
    records = [samples.chat(f"Note {n}: {passage}", f"{f'It says {n}: ' * bool(n)}{passage}") for n in range(30)]
    log = samples.write_log(tmp_path / "log.jsonl", records)
    vocabx.build(log, model=qwen, out=tmp_path / "out", test=log, settings={"protect.copies": copies})
    assert (len(pieces(tmp_path / "out", f": {passage}")) < len(pieces(qwen, f": {passage}"))) == joined


def test_without_protection_values_fuse_with_their_envelope(qwen, built):
    split = pieces(built(qwen, "tickets", protect__decisions=(), protect__copies=False, select__min_records=2), ANSWER)
    assert split[0].startswith('{"version": "v2", "topic": "RefundRequest", "score": ')


def test_only_named_fields_are_decisions(qwen, built):
    split = pieces(built(qwen, "tickets", protect__decisions=("score",)), ANSWER)
    assert "160" in split
    assert "RefundRequest" not in split


def test_an_unknown_decision_field_is_refused_with_the_choices():
    with pytest.raises(VocabxError, match=r"'grade'.*choose from label"):
        find_protection(conversations(['{"label": "a"}']), Protect(decisions=["grade"]))


def test_a_value_fixed_by_its_position_is_envelope():
    answers = [json.dumps([{"part": 1, "mark": n % 3}, {"part": 2, "mark": n % 4}]) for n in range(30)]
    found = find_protection(conversations(answers), Protect())
    assert (found.decisions, found.envelope) == ({"mark"}, {"part"})


def test_a_bare_label_is_a_decision():
    assert find_protection(conversations(["spam", "not spam"] * 10), Protect(decisions="auto")).decisions == {"answer"}


@pytest.mark.parametrize(("min_records", "learned"), [(5, True), (6, False)])
def test_a_token_needs_enough_distinct_records(qwen, tmp_path, min_records, learned):
    rare = [samples.chat(f"q{n}", f"{samples.FILLER[n]} zyxwvut zyxwvut zyxwvut") for n in range(5)]
    train = samples.write_log(tmp_path / "train.jsonl", samples.essays(30), rare * 4)
    vocabx.build(train, model=qwen, out=tmp_path / "out", test=train, settings={"select.min_records": min_records})
    assert any("zyxwvut" in token for token in load_tokenizer(tmp_path / "out").get_vocab()) == learned


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ('{"a": {"b": "x\\"y"}, "c": [1, true]}', [("a.b", 'x"y'), ("c", "1"), ("c", "true")]),
        ('```json\n{"a": 1}\n```', [("a", "1")]),
        ("Grade: B+\nReason: too short", [("Grade", "B+"), ("Reason", "too short")]),
        (" {not json} ", [("answer", "{not json}")]),
    ],
)
def test_values_of_an_answer(answer, expected):
    assert [(value.field, value.text) for value in values_of(answer)] == expected


@pytest.mark.parametrize("method", ["vocabx", "merges"])
@pytest.mark.parametrize("stop", [",", '": ', 'y"'])
def test_no_new_token_runs_past_a_stop_string(qwen, built, method, stop):
    def overrunning(**settings):
        tokenizer = load_tokenizer(built(qwen, "tickets", select__method=method, **settings))
        known = load_tokenizer(qwen).get_vocab()
        texts = [
            tokenizer.decode([token_id]) for token, token_id in tokenizer.get_vocab().items() if token not in known
        ]
        assert texts
        ends = [stop[cut:] for cut in range(1, len(stop))]
        return [text for text in texts if stop in text[:-1] or any(text[:-1].startswith(end) for end in ends)]

    assert overrunning()
    assert not overrunning(protect__stops=(stop,))
