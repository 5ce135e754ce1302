"""Reading logs as they are."""

import gzip
import json
from itertools import cycle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vocabx
from tests import forms, samples
from tests.samples import read_log
from vocabx import VocabxError
from vocabx.config.sections.corpus import Corpus
from vocabx.corpus.chat import ChatFormat
from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.readers import containers, exclusions
from vocabx.corpus.readers.cells import MAX_DEPTH
from vocabx.corpus.readers.containers import MAX_RECORD_CHARACTERS
from vocabx.corpus.readers.logs import LogReader

LINE = json.dumps(samples.chat("Où?\u2028", "Ici", system=None), ensure_ascii=False).encode()
AWKWARD = [samples.chat('a, "b";\tc\r\nd\u2028', "[007]\n\n"), samples.chat(" =1+1 ", "None"), samples.chat("{", "}")]
TEXTS = st.text().filter(lambda text: not exclusions.by_gateway(text))  # hypothesis draws the product's constants too
# Parquet cannot hold text in one turn and parts in the next.
FORMS = [
    (container, shape)
    for container in forms.CONTAINERS
    for shape in forms.SHAPES
    if not ("parquet" in container and shape == "messy")
]


def meant(records):
    turns = map(forms.parts, records)
    return [Conversation((Message("system", system), Message("user", user)), answer) for system, user, answer in turns]


def read(path, **options):
    reader = LogReader(Corpus(path=str(path), **options))
    entries = list(reader.entries(reader.files().train))
    reader.finish()
    return entries


def written(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(("container", "shape"), FORMS)
def test_every_form_gives_the_same_conversations(tmp_path, container, shape):
    assert list(read_log(forms.write(tmp_path, container, shape, AWKWARD))) == meant(AWKWARD)


@given(
    st.lists(st.tuples(TEXTS.filter(len), TEXTS.filter(str.strip)), min_size=1),
    st.sampled_from(list(forms.CONTAINERS)),
)
def test_any_text_survives_any_container(tmp_path, pairs, container):
    records = [samples.chat(*pair) for pair in pairs]
    entries = read(forms.write(tmp_path, container, "completion", records), null_cells="text")
    assert [entry.conversation for entry in entries] == meant(records)


@pytest.mark.slow
def test_every_form_gives_the_same_tokenizer(qwen, tmp_path):
    def tokenizer(corpus, **settings):
        vocabx.build(corpus, model=qwen, out=tmp_path / "out", settings=settings)
        return (tmp_path / "out/tokenizer.json").read_bytes()

    records = [*samples.tickets(60), *samples.essays(60)]
    wanted = tokenizer(forms.write(tmp_path, "log.jsonl", "messages", records))
    assert b"RefundRequest" in wanted
    for container, shape in zip(forms.CONTAINERS, cycle(sorted(forms.SHAPES)), strict=False):
        assert tokenizer(forms.write(tmp_path, container, shape, records[::-1])) == wanted
    named = written(tmp_path / "named.csv", forms.table([*map(forms.columns("Rules", "Frage", "Antwort"), records)]))
    names = {"corpus.system_column": "Rules", "corpus.prompt_column": "Frage", "corpus.answer_column": "Antwort"}
    assert tokenizer(named, **names) == wanted
    folder = tmp_path / "parts [2026]"
    folder.mkdir()
    for start, container in enumerate(("log.csv", "log.parquet", "log.jsonl.gz")):
        forms.write(folder, container, "alpaca", records[start::3])
    assert tokenizer(folder) == tokenizer(tmp_path / "parts*/log.*") == wanted


def test_alpacas_input_and_history(tmp_path):
    record = {"instruction": "Sum", "input": "1, 2", "output": 3, "history": [["Hi", "Hello"]], "text": "unused"}
    context = Message("user", "Hi"), Message("assistant", "Hello"), Message("user", "Sum\n\n1, 2")
    wanted = [Conversation(context[:1], "Hello"), Conversation(context, "3")]
    assert list(read_log(samples.write_log(tmp_path / "log", [record]))) == wanted


def test_a_table_typed_with_spaces_after_its_commas(tmp_path):
    path = written(tmp_path / "log.csv", b'prompt, completion\na, "b, c"\n')
    assert list(read_log(path)) == [Conversation((Message("user", "a"),), "b, c")]


@pytest.mark.parametrize(
    "content",
    [
        b'prompt,completion,"Cost, USD"\na,  b,1\n',
        b'"Reviewer\r\nnotes",prompt,completion\r\nok,a,  b\r\n',
        b"request,response\na,  b\n",
        forms.table(
            [{"prompt": [{"role": "user", "content": "a"}], "completion": [{"role": "assistant", "content": "  b"}]}]
        ),
    ],
)
def test_tables_that_could_be_misread(tmp_path, content):
    assert list(read_log(written(tmp_path / "log.csv", content))) == [Conversation((Message("user", "a"),), "  b")]


def test_a_first_line_in_brackets_can_be_skipped(tmp_path):
    assert len(read(written(tmp_path / "log.jsonl", b"[2026-12-01 10:00] started\n" + LINE), skip_share=0.5)) == 1


def test_plain_text_with_a_label_is_pointed_out(tmp_path, capsys):
    path = written(tmp_path / "log.csv", b"text,label\nlost it,card\n")
    read(path, prompt_column="text", answer_column="label")
    assert not capsys.readouterr().err
    assert read(path)[0].conversation == Conversation((), "lost it")
    assert 'without their "label"' in capsys.readouterr().err


def test_a_record_that_the_template_rejects_is_broken(tmp_path):
    template = "{% if messages | length > 2 %}{{ raise_exception('too long') }}{% endif %}{{ messages[-1].content }}<e>"
    long = {"messages": [{"role": role, "content": "a"} for role in ("user", "user", "user", "assistant")]}
    path = samples.write_log(tmp_path / "log.jsonl", [samples.chat("a", "b"), long])
    chat = ChatFormat("model", template, {}, ["<e>"])
    with pytest.raises(VocabxError, match=r"line 2: .*too long"):
        list(LogReader(Corpus(), chat).entries([path]))
    assert len(list(LogReader(Corpus(skip_share=0.5), chat).entries([path]))) == 1


def test_a_named_column_may_be_nested(tmp_path):
    path = samples.write_log(tmp_path / "log.jsonl", [{"in": {"q": "a"}, "out": "b", "meta": {"User": 17}}])
    [entry] = read(path, prompt_column="in.q", answer_column="out", user_column="meta.user")
    assert entry[:2] == (Conversation((Message("user", "a"),), "b"), "17")
    table = written(tmp_path / "log.csv", forms.table([{"in": {"q": "a"}, "out": {"a": "b"}}]))
    assert read(table, prompt_column="in.q", answer_column="out.a")[0].conversation == entry.conversation
    with pytest.raises(VocabxError, match="line 1: who is empty"):
        read(path, answer_column="out", user_column="who")


def test_a_folder_gives_its_logs_and_passes_over_notes(tmp_path):
    for name in ("a.jsonl", "a.jsonl.2026-12-24_13", "test.jsonl", ".hidden.jsonl", "a.jsonl.bak", "old/b.jsonl"):
        written(tmp_path / name, LINE)
    written(tmp_path / "a.jsonl.2026.12.28.gz", gzip.compress(LINE))
    written(tmp_path / "info.json", b'{"rows": 2}')
    written(tmp_path / "broken.csv", b"prompt,completion\na,b,c\n")
    written(tmp_path / "counts.csv", b"day,rows\n1,2\n")
    files = LogReader(Corpus(path=str(tmp_path))).files()
    assert [[path.name for path in sorted(paths)] for paths in (files.train, files.test, files.others)] == [
        ["a.jsonl", "a.jsonl.2026-12-24_13", "a.jsonl.2026.12.28.gz", "broken.csv"],
        ["test.jsonl"],
        ["a.jsonl.bak", "counts.csv", "info.json", "old"],
    ]


@pytest.mark.parametrize("name", ["{}-00000-of-00001.parquet", "data/{}-00000-of-00002.parquet", "{}/0.parquet"])
def test_splits_are_held_out_as_hugging_face_names_them(tmp_path, name):
    written(tmp_path / "dataset_infos.json", b"{}")
    wanted = {split: [written(tmp_path / name.format(split), b"")] for split in ("train", "test", "validation")}
    assert LogReader(Corpus(path=str(tmp_path))).files().splits == wanted


def test_endless_blank_lines_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "MAX_BLANK_LINES", 100)
    assert len(read(written(tmp_path / "spaced.jsonl", (LINE + b"\n\n") * 200))) == 200
    with pytest.raises(VocabxError, match=r"line 101: .* 100 blank lines"):
        read(written(tmp_path / "blank.jsonl", b"\n" * 200 + LINE))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "a"', "not JSON"),
        (b'{"prompt": "a"}', r"keys \(prompt\) are not those of a known form"),
        (b"[1]", "not a JSON object"),
        (b'{"text": 3}', "is not text"),
        (b'{"messages": []}', "list of turns"),
        (b'{"messages": [{"role": "robot", "content": "a"}]}', "the role 'robot'"),
        (b'{"messages": [{"role": "user", "content": "a"}]}', "assistant's answer"),
        (b'{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}', "message 1 is not text"),
        (b'{"text": "<|im_start|>robot\\na<|im_end|>"}', "not a whole one"),
        (b'{"text": "caf\xe9"}', "save the file as UTF-8"),
        (b'{"text": "\\ud83d"}', "surrogate"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"text": "a", "b": %s}' % (b"[" * MAX_DEPTH + b"]" * MAX_DEPTH), "nested too deeply"),
        (b"x" * (2 * MAX_RECORD_CHARACTERS + 5), "split the record"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_record_stops_the_run_or_is_skipped(tmp_path, capsys, line, cause):
    path = written(tmp_path / "log.jsonl", b"\n".join([LINE, b"", line, LINE, LINE]))
    for share in (0.0, 0.2):
        with pytest.raises(VocabxError, match=f"log.jsonl, line 3: .*{cause}"):
            read(path, skip_share=share)
    assert len(read(path, skip_share=0.25)) == 3
    assert "Skipped 1 of 4 records" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", b'[\n {"text": "a"},\n {"text":\n 3}]', "line 3: .*not text"),
        ("a.json", b'[\n {"text": "a"},\n {"text" "b"}]', "line 3: not JSON"),
        ("a.json", b'[\n {"text": "a"},', "line 2: the array is not closed"),
        ("a.json", b'[{"text": "' + b"x" * 3 * MAX_RECORD_CHARACTERS + b'"}]', "line 1: .*split the record"),
        ("a.csv", b'prompt,completion\n"a\nb",c\nd,e,f\n', "line 4: .*more cells"),
        ("a.csv", b"prompt,completion\na,b\nExported today", r"line 3: .*keys \(prompt\)"),
        ("a.csv", b'prompt,completion\na,b\n"c,d\n', "line 3: not CSV"),
        ("a.tsv", b'prompt\tcompletion\na\tb\n"c\td\ne\tf\ng"\th\n', 'line 3: a " opens a cell'),
        ("a.csv", b"question,reply\na,b\n", "line 1: .*'question,reply'.*corpus.prompt_column"),
        ("a.csv", b"prompt,completion,Prompt\na,b,c\n", "line 1: two columns"),
        ("a.csv", "prompt,completion\ncafé,b\n".encode("cp1252"), "line 2: .*CSV UTF-8"),
        ("a.csv", "prompt,completion\na,b\n".encode("utf-16"), "line 1: .*CSV UTF-8"),
        ("a.parquet", forms.parquet([{"text": "a"}, {"text": None}]), "row 2: "),
        ("a.parquet", forms.parquet([{"text": "a"}])[:-9], "not a whole Parquet file"),
        ("a.jsonl.gz", gzip.compress(LINE)[:-12], "not a whole compressed file"),
        ("a.jsonl.zst", LINE, "not a whole compressed file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_container_names_the_place_of_a_fault(tmp_path, name, content, message):
    with pytest.raises(VocabxError, match=f"{name}.*{message}"):
        read(written(tmp_path / name, content))


def test_an_array_is_read_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "MAX_RECORD_CHARACTERS", 1000)
    records = list(samples.tickets(50))
    for container in ("array.json", "indented.JSON.xz"):
        assert list(read_log(forms.write(tmp_path, container, "completion", records))) == meant(records)
