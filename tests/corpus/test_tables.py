"""Tables as pandas, databases and spreadsheets save them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import forms
from vocabx import VocabxError
from vocabx.config.sections.corpus import Corpus
from vocabx.corpus.readers import containers
from vocabx.corpus.readers.cells import parse_cell
from vocabx.corpus.readers.logs import LogReader

ROWS = [{"prompt": "Desk?", "completion": "Post."}, {"prompt": "Floor?", "completion": "Third."}]
PAIRS = [("Desk?", "Post."), ("Floor?", "Third.")]


def reading(folder, content, name="log.csv", **options):
    (folder / name).write_text(content)
    reader = LogReader(Corpus(**options))
    conversations = [entry.conversation for entry in reader.entries([folder / name])]
    return [(context[-1].content, answer) for context, answer in conversations], reader.tally.left_out


@pytest.mark.parametrize(
    ("column", "good", "bad", "reason"),
    [
        *(("accepted", yes, no, "rejected") for yes, no in ("10", "tf", "YN", ("Yes", " no"), ("1.0", "0.0"))),
        ("rejected", "0", "t", "rejected"),
        ("approved", "NULL", "FALSE", "rejected"),
        ("weight", "0.50", "0.00", "weighted zero"),
        ("weight", "0,5", "0,0", "weighted zero"),
        ("weight", "1E+00", "0E+00", "weighted zero"),
        ("train", "t", "f", "weighted zero"),
        ("status", "200.0", "503.0", "failed"),
        ("status_code", "\\N", " 429", "failed"),
    ],
)
def test_flags_and_numbers_in_any_spelling(column, good, bad, reason, tmp_path):
    table = f"prompt;completion;{column}\nDesk?;Post.;{good}\nFloor?;Third.;{bad}\n"
    assert reading(tmp_path, table) == (PAIRS[:1], {reason: 1})


def test_a_label_of_zero_is_a_verdict_or_a_class_as_the_user_says(tmp_path):
    table = "prompt,completion,label\nDesk?,Post.,1\nFloor?,Third.,0\n"
    with pytest.raises(VocabxError, match=r"line 3: .*corpus\.label"):
        reading(tmp_path, table)
    assert reading(tmp_path, table, label="verdict") == (PAIRS[:1], {"rejected": 1})
    assert reading(tmp_path, table, label="class") == (PAIRS, {})


def test_a_worse_answer_is_no_flag(tmp_path):
    assert reading(tmp_path, "prompt,chosen,rejected\nOpen?,no,yes\n") == ([("Open?", "no")], {})


@pytest.mark.parametrize("null", ["NULL", "NaN", "nan", "\\N", "<NA>"])
def test_a_null_answer_is_missing_or_text_as_the_user_says(null, tmp_path):
    table = f"system,prompt,completion,tools,error\n{null},Desk?,Post.,{null},{null}\n,Floor?,{null},,\n"
    with pytest.raises(VocabxError, match=r"line 3: the answer is .*corpus\.null_cells"):
        reading(tmp_path, table)
    assert reading(tmp_path, table, null_cells="missing") == (PAIRS[:1], {"empty": 1})
    assert reading(tmp_path, table, null_cells="text") == ([PAIRS[0], ("Floor?", null)], {})
    no_request = f"prompt,completion\n{null},Post.\n"
    assert reading(tmp_path, no_request, null_cells="missing") == ([], {"request not logged": 1})
    assert reading(tmp_path, f"prompt,completion,status\nDesk?,{null},500\n") == ([], {"failed": 1})


@pytest.mark.parametrize("last", ["Total,2", "GRAND TOTAL:,", "Total: 2"])
def test_rulers_are_passed_over_and_a_last_row_of_totals_is_counted(last, tmp_path):
    table = f"prompt,completion\n------,---\nDesk?,Post.\nTotal,7\nFloor?,Third.\n====,====\n{last}\n(3 rows)\n"
    assert reading(tmp_path, table) == ([PAIRS[0], ("Total", "7"), PAIRS[1]], {"a last row of totals": 1})


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "table",
    [
        forms.by_column(ROWS),
        forms.by_column(ROWS) | {"note": {"1": "checked"}, "export": {"day": "Monday"}},
        {"prompt": {"a": "Desk?", "b": "Floor?"}, "completion": {"a": "Post.", "b": "Third."}},
        {"prompt": ["Desk?", "Floor?"], "completion": ["Post.", "Third."]},
        dict(zip("01", ROWS, strict=True)),
        {"columns": ["prompt", "completion"], "index": [0, 1], "data": PAIRS},
        {"schema": {"fields": []}, "data": ROWS},
    ],
    ids=["columns", "ragged", "labelled", "lists", "index", "split", "table"],
)
def test_a_table_in_one_json_object_may_be_longer_than_a_record(table, indent, tmp_path, monkeypatch):
    assert reading(tmp_path, json.dumps(table, indent=indent), "log.json") == (PAIRS, {})
    monkeypatch.setattr(containers, "MAX_RECORD_CHARACTERS", 64)
    assert reading(tmp_path, json.dumps(table, indent=indent), "log.json") == (PAIRS, {})


@pytest.mark.parametrize("side", [["a", "b"], {"1": "a", "2": "b"}])
def test_records_whose_sides_are_alike_are_no_table(side, tmp_path):
    line = json.dumps({"input": side, "output": side}) + "\n"
    assert reading(tmp_path, line * 2, "log.jsonl") == ([(json.dumps(side), json.dumps(side))] * 2, {})


def test_turns_that_numpy_printed(tmp_path):
    asked = "{'role': 'user', 'content': 'Desk?', 'name': nan}"
    answered = "{'role': 'assistant', 'content': array(['Post.'], dtype=object)}"
    cell = f"[{asked}\n {answered}]"
    assert reading(tmp_path, f'messages\n"{cell}"\n') == (PAIRS[:1], {})


def test_an_answer_in_pythons_spelling_stays_as_it_is(tmp_path):
    assert reading(tmp_path, "prompt,completion\nDesk?,{'desk': None}\n") == ([("Desk?", "{'desk': None}")], {})


@given(st.recursive(st.none() | st.booleans() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=3)))
def test_pythons_spelling_gives_the_value(value):
    assert parse_cell(repr([{"content": value}])) == [{"content": value}]


def test_a_cell_is_never_run():
    with pytest.raises(ValueError, match="not JSON"):
        parse_cell("[{'content': print('ran')}]")
