"""Reading logs, and splitting them."""

import gzip
import json

import pytest

from tests import samples
from vocabx import VocabxError
from vocabx.corpus.logs import MAX_LINE_CHARACTERS, Conversation, Message, read_log
from vocabx.corpus.splits import Splits, write_splits
from vocabx.params import Sample

LINE = json.dumps(samples.chat("Où?\u2028", "Ici", system=None), ensure_ascii=False)
MEANT = Conversation((Message("user", "Où?\u2028"),), "Ici")


def split(folder, corpus, test=None, **options):
    folder.mkdir()
    write_splits(corpus, test, Sample(**options), folder)
    return {name: list(Splits(folder).records(name)) for name in ("train", "validation", "test")}


@pytest.mark.parametrize(
    "content",
    [
        f"{LINE}\n{LINE}",
        f"\ufeff{LINE}\r\n\ufeff{LINE}\r\n",
        f"\n{LINE}  \n \n{LINE}\n\n",
        f"{LINE}\n" + LINE.replace('"user"', '" User"').replace('"Ici"', '[{"type": "text", "text": "Ici"}]'),
    ],
)
@pytest.mark.parametrize("name", ["log.jsonl", "log.jsonl.gz"])
def test_a_log_as_people_save_it(tmp_path, content, name):
    (tmp_path / name).write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())
    assert list(read_log(tmp_path / name)) == [MEANT, MEANT]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "a"', "not JSON"),
        (b'{"prompt": "a"}', 'neither "messages" nor "text"'),
        (b"[", "a JSON array"),
        (b'{"text": 3}', "is not text"),
        (b'{"messages": []}', "list of turns"),
        (b'{"messages": [{"role": "robot", "content": "a"}]}', "the role 'robot'"),
        (b'{"messages": [{"role": "user", "content": "a"}]}', "assistant's answer"),
        (b'{"text": "caf\xe9"}', "save the file as UTF-8"),
        (b'{"text": "\\ud83d"}', "surrogate"),
        (b"[" * 100_000, "nested too deeply"),
        (b"x" * (MAX_LINE_CHARACTERS + 1), "split the record"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_with_its_cause(tmp_path, line, cause):
    (tmp_path / "log.jsonl").write_bytes(LINE.encode() + b"\n\n" + line)
    with pytest.raises(VocabxError, match=f"log.jsonl, line 3: .*{cause}"):
        list(read_log(tmp_path / "log.jsonl"))


def test_a_cut_off_gzip_file_is_refused(tmp_path):
    (tmp_path / "log.jsonl.gz").write_bytes(gzip.compress(LINE.encode())[:-12])
    with pytest.raises(VocabxError, match="not a whole gzip file"):
        list(read_log(tmp_path / "log.jsonl.gz"))


def test_copies_are_folded_and_no_request_is_on_two_sides(tmp_path):
    records = [samples.chat(f"Request {n % 50}", f"answer {n % 100}") for n in range(300)]
    parts = split(tmp_path / "out", samples.write_log(tmp_path / "log.jsonl", records), validation_share=0.2)
    assert {record.copies for part in parts.values() for record in part} == {3}
    requests = {name: {record.conversation.context for record in part} for name, part in parts.items()}
    assert [len(side) for side in requests.values()] == [35, 10, 5]
    assert len(set().union(*requests.values())) == 50


def test_the_split_follows_the_seed_and_not_the_order_of_the_logs(tmp_path):
    records = list(samples.essays(60))
    forward, backward = (samples.write_log(tmp_path / f"{step}.jsonl", records[::step]) for step in (1, -1))
    assert split(tmp_path / "a", forward) == split(tmp_path / "b", backward) != split(tmp_path / "c", forward, seed=1)


def test_with_a_test_file_all_of_the_corpus_trains(tmp_path):
    corpus = samples.write_log(tmp_path / "log.jsonl", samples.essays(40))
    parts = split(
        tmp_path / "out", corpus, samples.write_log(tmp_path / "held.jsonl", samples.tickets(7)), finetune_records=15
    )
    assert (len(parts["train"]), len(parts["test"])) == (40, 7)
    assert [record.finetuned for record in parts["train"]] == [True] * 15 + [False] * 25
