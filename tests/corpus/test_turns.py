"""Chats of several turns, of which some calls were logged."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import samples
from tests.corpus.records import choice, reading, turn
from vocabx import VocabxError
from vocabx.config.sections.corpus import Corpus, Sample
from vocabx.corpus.readers import logs
from vocabx.corpus.readers.logs import LogReader
from vocabx.corpus.shards import write_splits
from vocabx.corpus.splits import Splits


def chat_of(name, length):
    return [turn(role, f"{role} {number} of chat {name}") for number in range(length) for role in ("user", "assistant")]


@given(st.lists(st.sets(st.integers(1, 5), min_size=1), min_size=1, max_size=4), st.randoms())
def test_each_turn_counts_once_whichever_calls_were_logged(tmp_path, logged, draw):
    records = [{"messages": chat_of(name, length)} for name, lengths in enumerate(logged) for length in lengths]
    draw.shuffle(records)
    wanted = [
        message["content"] for name, lengths in enumerate(logged) for message in chat_of(name, max(lengths))[1::2]
    ]
    assert sorted(conversation.answer for conversation in reading(tmp_path / "log.jsonl", records)[0]) == sorted(wanted)
    assert len(reading(tmp_path / "log.jsonl", turns="last")[0]) == len(records)


def test_a_turn_that_was_left_out_stays_out_when_a_later_call_repeats_it(tmp_path):
    chat = chat_of("a", 2)
    records = [{"messages": chat}, {"messages": chat[:1], "response": choice(chat[1]["content"], "length")}]
    assert [conversation.answer for conversation in reading(tmp_path / "log.jsonl", records)[0]] == [chat[3]["content"]]


def test_a_chat_stays_on_one_side_and_shots_do_not_join_all_chats(tmp_path):
    records = [{"messages": chat_of("of examples", 2) + chat_of(name, 2)} for name in range(200)]
    reader = LogReader(
        Corpus(path=str(samples.write_log(tmp_path / "log.jsonl", random.Random(0).sample(records, 200))))
    )
    write_splits(reader, None, Sample(test_share=0.3), tmp_path)
    train, test = (
        {conversation.answer.split()[-1] for conversation in Splits(tmp_path).conversations(side)}
        for side in ("train", "test")
    )
    assert train & test <= {"examples"}
    assert 40 < len(test) < 80


def test_a_chat_too_long_to_unfold_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MAX_CHAT_CHARACTERS", 10_000)
    with pytest.raises(VocabxError, match=r"line 1: .*corpus\.turns"):
        reading(tmp_path / "log.jsonl", [{"messages": chat_of("a", 40)}])
