"""No entry goes to text that has stopped coming."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vocabx
from tests import samples
from tests.vocabulary.helpers import new_texts
from vocabx.corpus.readers.logs import LogReader
from vocabx.corpus.readers.source import keys_of
from vocabx.corpus.readers.stamps import stamp_of
from vocabx.corpus.splits import MOMENTS
from vocabx.vocabulary.recurrence import recurrence

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC).timestamp()
TOPICS = {"first": range(16), "middle": range(150, 166), "last": range(284, 300), "steady": range(0, 300, 19)}


def kept_topics(qwen, folder, *, stamp=None, settings=None):
    """With stamps, the file is in another order than theirs."""
    records = list(samples.essays(300))
    for name, numbers in TOPICS.items():
        for number in numbers:
            records[number]["messages"][1]["content"] += f"\n{name} quaffing xylophones jump {name}ly\n"
    if stamp:
        shuffled = [7 * line % 300 for line in range(300)]
        records = [records[number] | {"timestamp": stamp(number)} for number in shuffled]
    log = samples.write_log(folder / "log.jsonl", records)
    settings = {"select.new_tokens": 60, "prices.answer": 1} | (settings or {})
    vocabx.build(log, model=qwen, out=folder / "out", test=log, settings=settings)
    return {name for name in TOPICS if any(f"jump {name}ly" in text for text in new_texts(folder / "out"))}


def test_a_file_may_run_either_way_so_only_its_middle_lapses(qwen, tmp_path, capsys):
    assert kept_topics(qwen, tmp_path) == {"first", "last", "steady"}
    assert "set estimate.recurrence to false" in capsys.readouterr().err


def test_stamps_tell_which_end_is_old(qwen, tmp_path):
    assert kept_topics(qwen, tmp_path, stamp=lambda number: NOON + number) == {"last", "steady"}


@pytest.mark.parametrize("stamp", [lambda number: "2026-03-01", lambda number: f"2026-03-0{1 + number // 150}"])
def test_nothing_lapses_within_a_stamp(qwen, tmp_path, stamp):
    assert kept_topics(qwen, tmp_path, stamp=stamp) == set(TOPICS)


@pytest.mark.parametrize(
    ("dated", "noted"),
    [
        ({"date": "03/01/2026"}, True),
        ({"time": "1 March, 12:00"}, True),
        ({"time": 0.35}, False),
        ({"date": NOON}, False),
    ],
)
def test_a_stamp_that_is_not_read_is_named(tmp_path, capsys, dated, noted):
    reader = LogReader()
    list(reader.entries([samples.write_log(tmp_path / "log.jsonl", [samples.chat("?", "!") | dated])]))
    reader.finish()
    assert ("log.jsonl, line 1: the time stamp" in capsys.readouterr().err) == noted


def test_it_can_be_turned_off(qwen, tmp_path):
    assert kept_topics(qwen, tmp_path, settings={"estimate.recurrence": False}) == set(TOPICS)


@given(st.lists(st.integers(0, MOMENTS), min_size=1, max_size=30))
def test_a_files_direction_does_not_matter_and_stamps_only_add_to_what_lapses(moments):
    since = MOMENTS - min(moments)
    until = max(moments)
    by_file_order = recurrence(since, until, len(moments), "file")
    assert by_file_order == recurrence(until, since, len(moments), "file")
    assert 0 < recurrence(since, until, len(moments), "stamps") <= by_file_order <= 1


@pytest.mark.parametrize(
    "record",
    [
        {"timestamp": NOON},
        {"created_at": str(int(NOON))},
        {"startTime": int(NOON) * 1000},
        {"Time": int(NOON) * 10**9},
        {"@timestamp": "2026-03-01T12:00:00Z"},
        {"date": " 2026-03-01 12:00 "},
        {"timestamp": "2026-03-01T13:00:00+01:00"},
        {"timestamp": datetime(2026, 3, 1, 12)},
        {"response": {"created": int(NOON)}},
    ],
)
def test_a_stamp_is_read_in_any_usual_form(record):
    assert stamp_of(keys_of(record)) == NOON


def test_a_number_is_not_taken_for_a_date():
    assert stamp_of(keys_of({"timestamp": 1721111150204})) == 1721111150.204


@pytest.mark.parametrize("value", [None, "", 0.35, 1200, "03/01/2026", "inf", "nan", 10**400, True, {"at": NOON}])
def test_a_duration_or_a_doubtful_date_is_no_stamp(value):
    assert stamp_of(keys_of({"time": value})) is None
