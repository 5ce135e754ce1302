"""No new token holds a personal detail, or the text of too few people."""

import html
import json
import random
import string
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vocabx
from tests import samples
from vocabx.config.sections.protect import Protect
from vocabx.corpus import privacy
from vocabx.corpus.privacy import Screen
from vocabx.corpus.private_patterns import patterns_digest
from vocabx.tokenizer.base import load_tokenizer
from vocabx.vocabulary.selection.methods import METHODS

SCREEN = Screen(True, [])
# Made up. No other text of the tests has these letters or digits in a row.
DETAILS = {
    "qzvex.wubjik@xylqo.example": ("qzv", "wubj", "xylq"),
    "+44 7700 900973": ("7700", "9009"),
    "4539-5787-6362-1486": ("5787", "6362"),
    "sk-QmXvZpLwKjHgFdSaQzWx": ("QmXv", "KjHg"),
    "jxq9vz7kwy3bqx5zjv8w": ("jxq", "kwy"),
    "Projekt Vyzjuq": ("Vyzj", "Projekt"),
}
FRAGMENTS = [fragment for fragments in DETAILS.values() for fragment in fragments]
OPEN = {"protect.decisions": [], "protect.copies": False, "protect.patterns": [r"Projekt \w+"]}


def traces(model, folder, records, fragments, settings):
    """The fragments that the built folder holds, beyond the base's own entries."""
    vocabx.build(samples.write_log(folder / "log.jsonl", records), model=model, out=folder / "out", settings=settings)
    spec = json.loads((folder / "out/tokenizer.json").read_bytes())
    new = spec["model"]["vocab"].keys() - load_tokenizer(model).get_vocab().keys()
    published = "\n".join([*new, str(spec["pre_tokenizer"]), (folder / "out/vocabulary.json").read_text()])
    return [fragment for fragment in fragments if fragment in published]


def planted():
    rng = random.Random(0)
    for number in range(300):
        first, second, third = rng.sample(list(DETAILS), 3)
        yield samples.chat(
            f"Case {number} of {first}", f"Please write to {second}, or else ({third}). {samples.prose(rng, 2)}"
        )


@pytest.mark.parametrize(
    "detail",
    [
        *list(DETAILS)[:-1],
        *("o'neil+tag@mail.example.org", "иван@почта.example", "ann%40mail.example", "ann\\u0040mail.example"),
        *("(555) 010-0199", "555.0100", "06\xa012\xa034\xa056\xa078", "4539578763621486", "٠٥٠١٢٣٤٥٦٧"),
        *("anna@b\\u00e4ckerei.example", "g.m\\u00fcller@mail.example", "g.m%C3%BCller%40mail.example"),
        *("g\\_van\\_x@mail.example", "ann＠mail.example", "ann&#64;mail.example", "06\\u00a012\\u00a034\\u00a056"),
        *(
            "090ー1234ー5678",
            "415−555−0132",
            "415_555_0132",
            "415·555·0132",
            "415\\-555\\-0132",
            "+1%20415%20555%200132",
        ),
        *("4539\t5787\t6362\t1486", "4539\\n5787\\n6362\\n1486", "4539, 5787, 6362, 1486", "3782\n822463\n10005"),
        *("sk\\_live\\_4eC39HqLyjWD", "Xq38Q~fJ2k.Lm9_vB7~tZp4.wR6yN1cD0sHgUaEb"),
        *("AKIAABCDEFGHIJKLMNOP", "123e4567-e89b-12d3-a456-426614174000", "dGhpcyBpcyBub3QgYSBrZXk="),
    ],
)
def test_a_detail_is_masked_whole(detail):
    assert SCREEN.masked(f'é "{detail}", ok') == f'é "{"•" * len(detail)}", ok'


@pytest.mark.parametrize(
    "text",
    [
        "SearchScreeningEvent",
        "priority_level_1_escalation",
        "@staticmethod",
        "in 2048, 160 or 3.14",
        "acetylsalicylically",
        "scores 160, 120, 200, 80\\n40 &amp; 5%20",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert SCREEN.spans(text) == []


@given(st.integers(), st.sampled_from([string.hexdigits[:16], string.ascii_letters + string.digits + "-_"]))
def test_a_random_key_is_found(seed, alphabet):
    assert SCREEN.masked("".join(random.Random(seed).choices(alphabet, k=32))) == "•" * 32


@given(st.text(), st.text(), st.sampled_from([lambda text: json.dumps(text)[1:-1], quote, html.escape]))
def test_a_users_pattern_sees_through_escapes(before, after, escaped):
    masked = Screen(False, ["Zoë <Wü>"]).masked(escaped(f"{before} Zoë <Wü> {after}"))
    assert masked == escaped(f"{before} ") + "•" * len(escaped("Zoë <Wü>")) + escaped(f" {after}")


@pytest.mark.slow
def test_planted_details_leave_no_trace(base, tmp_path):
    for settings in (OPEN, {"protect.patterns": OPEN["protect.patterns"]}):
        assert traces(base.folder, tmp_path, planted(), [*FRAGMENTS, "Please"], settings) == ["Please"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_every_method_is_screened(qwen, tmp_path, method):
    settings = {"select.method": method}
    assert traces(qwen, tmp_path, planted(), FRAGMENTS, OPEN | settings) == []
    assert traces(qwen, tmp_path, planted(), FRAGMENTS, OPEN | settings | {"protect.personal": False})


@pytest.mark.parametrize("answer", ['{"owner": "+%s", "n": %d}', '{"%s": "<ok>", "n": %d}', '{"%s": %d}'])
def test_a_detail_as_a_decision_or_its_key_stays_out_of_the_pattern(qwen, tmp_path, answer):
    addresses = ["qzvex@xylqo.example", "wubjik@xylqo.example"]
    records = [samples.chat(f"Case {n}", answer % (addresses[n % 2], 100 + n % 3)) for n in range(100)]
    assert traces(qwen, tmp_path, records, ["qzvex", "wubjik", "xylqo"], {"protect.decisions": "auto"}) == []


@pytest.mark.parametrize("settings", [{}, OPEN, {"sample.shard_megabytes": 0.02}, {"select.method": "merges"}])
@pytest.mark.slow
def test_a_request_retried_500_times_leaves_no_trace(qwen, tmp_path, monkeypatch, settings):
    monkeypatch.setenv("VOCABX_WORKERS", "1")
    answers = [json.dumps({"topic": "<Wubjik>", "score": 40, "city": f"jxqvz {n % 250}"}) for n in range(500)]
    requests = "Is my qzvex  overdue?", "Is my qzvex OVERDUE?"
    retried = [samples.chat(requests[n % 2], answer) for n, answer in enumerate(answers)]
    settings = {"sample.test_share": 0.01, **settings}
    found = traces(qwen, tmp_path, [*samples.tickets(200), *retried], ["qzvex", "jxqvz", "Wubjik", "Refund"], settings)
    assert found == ["Refund"]


def test_retries_count_once_though_the_system_prompt_gives_the_time(qwen, tmp_path):
    systems = [f"It is 2026-01-0{1 + n % 9}T10:{n // 60:02}:{n % 60:02}.{n}Z" for n in range(500)]
    retried = [samples.chat("Is my qzvex late?", "Your wubjik is late.", system=system) for system in systems]
    assert traces(qwen, tmp_path, [*samples.tickets(200), *retried], ["qzvex", "wubjik", "Refund"], OPEN) == ["Refund"]


@pytest.mark.parametrize(("chats", "learned"), [(1, False), (20, True)])
@pytest.mark.slow
def test_the_calls_of_one_chat_count_once(qwen, tmp_path, chats, learned):
    records = list(samples.tickets(100))
    for chat in range(chats):
        turns = [{"role": "user", "content": "I am qzvex wubjik"}, {"role": "assistant", "content": "Hello"}]
        for step in range(30):
            records.append({"messages": turns})
            turns = [*turns, {"role": "user", "content": f"{chat}, {step}?"}, {"role": "assistant", "content": "Yes"}]
    assert bool(traces(qwen, tmp_path, records, ["qzvex"], OPEN)) == learned


@pytest.mark.parametrize(("users", "learned"), [(7, False), (8, True)])
def test_with_a_user_column_a_token_needs_distinct_users(qwen, tmp_path, users, learned):
    others = [record | {"who": f"other {n}"} for n, record in enumerate(samples.essays(60))]
    notes = [samples.chat(f"Note {n}", f"{n} by qzvex wubjik") | {"who": n % users} for n in range(200)]
    assert bool(traces(qwen, tmp_path, others + notes, ["qzvex"], {"corpus.user_column": "who"})) == learned


def test_a_bad_pattern_is_refused(qwen, logs, tmp_path, monkeypatch):
    with pytest.raises(vocabx.VocabxError, match=r"protect\.patterns.*not a regular expression"):
        vocabx.build(logs["tickets"], model=qwen, out=tmp_path, settings={"protect.patterns": ["(a"]})
    monkeypatch.setattr(privacy, "PATTERN_SECONDS", 0.05)
    with pytest.raises(vocabx.VocabxError, match="simplify it"):
        Screen(False, [r"(a|aa)+$"]).spans("a" * 80 + "!")


LABELLED = (
    *("password: {}", "Password = {} and on", '{{"db_password": "{}", "n": 1}}', "{{'passwordHash':'{}'}}"),
    *('"{{\\"secret\\": \\"{}\\"}}"', "**Password:** `{}`", "export PGPASSWORD={}", "AWS_SECRET_ACCESS_KEY={}"),
    *("Server=db;Uid=sa;Pwd={};", "<password>{}</password>", "| API key | {} |", "Password (temporary):\n{}"),
    *("The password is {}.", "Your password for the staging box is {}, so", "The password has been reset to {}"),
    *('Use the passphrase "{}" there', "psql --password {} db", "mysql -u root -p{} db", "curl -u bot:{} host"),
    *("Authorization: Basic {}", "X-Api-Key: {}", "https://a.example/b?c=1&token={}", "https://a.example/?key={}"),
    *("CREATE USER bot IDENTIFIED BY '{}';", "PIN: {}", "Das Passwort lautet {}", "Пароль: {}", "密码是{}。"),
    *("postgres://bot:{}@db/shop", "redis://:{}@10.0.0.5", "bot:{}@tcp(db)/shop", "https%3A%2F%2Fbot%3A{}%40host"),
    "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
)


@pytest.mark.parametrize("context", LABELLED)
@pytest.mark.parametrize("secret", ["quokka", "Zebu!fjord7", "$w/ift#(9)"])
def test_a_credential_is_masked_whatever_it_looks_like(context, secret):
    start = context.format("\0").index("\0")
    assert SCREEN.spans(secret) == []
    assert SCREEN.masked(f"İ {context.format(secret)}")[2 + start :].startswith("•" * len(secret))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Open postgres://bot:quokka@db-7/shop?ssl=1 now", "Open now"),
        ("Open mongodb+srv://db-7/shop now", "Open now"),
        ("Passphrase: blue quokka naps\nThanks", "Passphrase: Thanks"),
        ('{"password": "blue, quokka", "user": 1}', '{"password": " ", "user": 1}'),
        ("Log in with password fjord7 today", "Log in with password today"),
        ("Send Bearer fj-ord7 along", "Send Bearer along"),
    ],
)
def test_only_the_credential_is_masked(text, shown):
    assert " ".join(SCREEN.masked(text).replace("•", " ").split()) == shown


@pytest.mark.parametrize(
    "text",
    [
        "To reset your password, open Settings and choose a password of 12 characters.",
        "To change your password:\n\n1. Open the table (login, password, address_line_1).",
        "The password is incorrect. Your API key is required.",
        '{"intent": "recover_password", "shipping": "fast", "compass": "north", "max_tokens": 5}',
        "See https://docs.example:8080/a?page=2 on the secretary's design: a token is a word.",
    ],
)
def test_talk_of_credentials_is_left_alone(text):
    assert SCREEN.spans(text) == []


@given(st.lists(st.sampled_from(["password", "token", ":", "=", " ", '"', "\\", "@", "is", "İ", "x1", "\n", "://"])))
def test_spans_lie_within_any_text(parts):
    text = "".join(parts)
    assert all(0 <= start < end <= len(text) for start, end in SCREEN.spans(text))


@pytest.mark.parametrize(("settings", "learned"), [({}, False), ({"protect.personal": False}, True)])
def test_credentials_that_many_answers_share_leave_no_trace(qwen, tmp_path, settings, learned):
    answer = "Please open postgres://jxqvz:qzvex@xylqo/shop and then say that the password is wubjik. Case {}"
    records = [samples.chat(f"Note {n}", answer.format(n)) for n in range(100)]
    secrets = ["jxqvz", "qzvex", "xylqo", "wubjik"]
    assert traces(qwen, tmp_path, records, ["Please", *secrets], settings) == ["Please", *secrets * learned]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_of_patterns_is_read_as_people_save_it(tmp_path, encoding, newline):
    file = tmp_path / "patterns.txt"
    file.write_text("Zoë \n\n# our (clients\n#\\d+\nQuokka (Holdings)", encoding=encoding, newline=newline)
    screen = Screen.of(Protect(personal=False, patterns_file=str(file)))
    assert screen.masked("Zoë, #12, our Quokka (Holdings)") == f"•••, •••, our {'•' * 17}"


@pytest.mark.parametrize(
    ("content", "message"), [(None, "Git does not carry it"), (b"a\n(b", "line 2"), ("a".encode("utf-16"), "UTF-8")]
)
def test_a_file_of_patterns_that_cannot_be_used_is_refused(tmp_path, content, message):
    file = tmp_path / "patterns.txt"
    if content:
        file.write_bytes(content)
    with pytest.raises(vocabx.VocabxError, match=message):
        Screen.of(Protect(patterns_file=str(file)))


def test_the_digest_follows_the_patterns(tmp_path):
    file = tmp_path / "patterns.txt"
    digests = []
    for text in ("Ann", "Bob", "Ann"):
        file.write_text(text)
        digests.append(patterns_digest(Protect(patterns_file=str(file))))
    assert digests[0] == digests[2] != digests[1]
