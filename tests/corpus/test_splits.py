"""Folding and splitting the logs."""

import random

import polars as pl
import pytest

from tests import samples
from vocabx import VocabxError
from vocabx.config.sections.corpus import Corpus, Sample
from vocabx.corpus import shards
from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.readers.logs import LogReader
from vocabx.corpus.shards import require_enough_sources, write_splits
from vocabx.corpus.splits import Splits
from vocabx.vocabulary.text import count_sources


@pytest.fixture
def split(tmp_path_factory):
    def run(records, test=None, **options):
        folder = tmp_path_factory.mktemp("splits")
        corpus = Corpus(path=str(samples.write_log(folder / "log.jsonl", records)))
        write_splits(LogReader(corpus), test and samples.write_log(folder / "held", test), Sample(**options), folder)
        return {name: list(Splits(folder).records(name)) for name in ("train", "validation", "test")}

    return run


def test_copies_are_folded_and_no_request_is_on_two_sides(split):
    parts = split(
        [samples.chat(f"Request {number % 500}", f"answer {number % 1000}") for number in range(3000)],
        validation_share=0.2,
    )
    assert {record.copies for part in parts.values() for record in part} == {3}
    requests = [{record.conversation.context for record in part} for part in parts.values()]
    assert list(map(len, requests)) == pytest.approx([350, 100, 50], abs=20)
    assert sum(map(len, requests)) == len(set().union(*requests)) == 500


def test_the_split_follows_the_seed_and_not_the_order_of_the_logs(split):
    records = list(samples.essays(60))
    forwards, backwards, reseeded = (
        {name: [record[:3] for record in part] for name, part in parts.items()}  # less their place in the logs
        for parts in (split(records), split(records[::-1]), split(records, seed=1))
    )
    assert forwards == backwards != reseeded


@pytest.mark.parametrize("seed", range(4))
def test_a_training_record_is_never_held_out_as_the_logs_grow(split, seed):
    records, trained = list(samples.essays(400)), set()
    for size in (20, 21, 25, 40, 41, 100, 400):
        parts = split(records[:size], seed=seed, test_share=0.05, validation_share=0.05)
        assert parts["test"]
        assert parts["validation"]
        assert not trained & {record.conversation for record in parts["test"] + parts["validation"]}
        trained |= {record.conversation for record in parts["train"]}


def test_with_a_test_file_all_of_the_corpus_trains(split):
    parts = split(samples.essays(40), samples.tickets(7), finetune_records=15)
    assert (len(parts["train"]), len(parts["test"])) == (40, 7)
    assert [record.source_id for record in parts["train"]] == [*range(15)] + [-1] * 25


def calls(opening, number):
    """A chat, logged once for each call."""
    turns = list(opening)
    for step in range(3):
        turns += [("user", f"This is question {step} in chat {number}"), ("assistant", f"chat {number}")]
        yield {"messages": [{"role": role, "content": content} for role, content in turns]}


@pytest.mark.parametrize("opening", [(), ("Hi", "Hello"), ("An example that every prompt is given", "Its answer")])
def test_the_calls_of_a_chat_stay_on_one_side_and_a_common_opening_joins_no_chats(opening, tmp_path):
    shared = list(zip(("user", "assistant"), opening, strict=False))
    greeting = [samples.chat("Hi", "Hello", system=None)]
    log = samples.write_log(tmp_path / "log.jsonl", greeting, *(calls(shared, number) for number in range(100)))
    write_splits(LogReader(Corpus(path=str(log))), None, Sample(test_share=0.3), tmp_path)
    train, test = (
        {conversation.answer for conversation in Splits(tmp_path).conversations(split)} for split in ("train", "test")
    )
    assert (train & test, 15 < len(test) < 45) == (set(), True)


def tenants_log(path, tenants, records=800):
    """Sorted by tenant, whose name is the answer."""
    owners = [f"tenant {number * tenants // records}" for number in range(records)]
    chats = (samples.chat(f"Order {number}", owner) | {"user_id": owner} for number, owner in enumerate(owners))
    return str(samples.write_log(path, chats))


def written_splits(log, folder, corpus=None, **options):
    folder.mkdir()
    write_splits(LogReader(Corpus(path=str(log), **corpus or {})), None, Sample(**options), folder)
    return Splits(folder)


@pytest.mark.parametrize("shard_megabytes", [32, 0.01])
def test_users_change_the_source_ids_and_not_the_order(shard_megabytes, tmp_path):
    log = tenants_log(tmp_path / "log.jsonl", 40)
    splits = written_splits(log, tmp_path / "users", shard_megabytes=shard_megabytes)
    records = list(splits.records("train"))
    anonymous = written_splits(log, tmp_path / "requests", {"count_users": False})
    assert [record.conversation for record in records] == list(anonymous.conversations("train"))
    assert len({record.conversation.answer for record in records[:160]}) >= 37  # sorted by tenant, it would be 9
    assert len({(record.source_id, record.conversation.answer) for record in records}) == 40
    assert (splits.size("sources"), anonymous.size("sources")) == (40, len(records))


@pytest.mark.parametrize("shard_megabytes", [32, 0.01])
def test_counting_in_one_pass_never_finds_more_users_than_there_are(shard_megabytes, tmp_path):
    splits = written_splits(tenants_log(tmp_path / "log.jsonl", 40), tmp_path / "out", shard_megabytes=shard_megabytes)
    parts = list(splits.shards("train"))
    whole = pl.concat(parts)
    assert (len(parts) > 1) == (shard_megabytes < 1)
    assert len(whole) == whole["conversation"].n_unique() == splits.size("train")
    assert whole.filter(pl.col("source_id") >= 0)["source_id"].is_sorted()
    assert sum(count_sources(part["source_id"].to_numpy()) for part in parts) == 40
    draw = random.Random(0)
    for _ in range(20):
        holders = whole[sorted(draw.sample(range(len(whole)), 30))]  # the records in which some phrase stands
        users = {Conversation.from_json(text).answer for text in holders["conversation"]}
        counted = count_sources(holders["source_id"].to_numpy())
        assert counted == len(users) if len(parts) == 1 else counted <= len(users)


@pytest.mark.parametrize(
    ("tenants", "corpus", "limits", "problem"),
    [
        (8, {}, {}, None),
        (7, {}, {}, r"from 8 users.*name only 7\..*corpus\.count_users to false"),
        (1, {"count_users": False}, {}, None),
        (40, {}, {"finetune_records": 7}, r"sample\.finetune_records is only 7"),
        (40, {}, {"taught_records": 5}, r"distill\.records is only 5"),
        (8, {}, {"taught_records": 8}, "the 8 records that the run would learn from name only"),
    ],
)
def test_a_rule_that_no_token_could_meet_is_refused_at_once(tenants, corpus, limits, problem, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "GLANCED_ANSWERS", 50)  # which hold too few of the tenants
    options = Corpus(path=tenants_log(tmp_path / "log.jsonl", tenants, 200), **corpus)
    arguments = options, Sample(finetune_records=limits.get("finetune_records")), 8, limits.get("taught_records")
    if problem is None:
        assert require_enough_sources(*arguments) is None
    else:
        with pytest.raises(VocabxError, match=problem):
            require_enough_sources(*arguments)


@pytest.mark.parametrize(("logged", "usual"), [([None], 0.0), ([0.7, 0, 0.7, None], 0.7), ([0, 0, 1], 0.0)])
def test_the_usual_temperature_is_kept(logged, usual, tmp_path):
    chats = (
        samples.chat(f"Order {number}", "Sent") | {"temperature": logged[number % len(logged)]} for number in range(24)
    )
    assert written_splits(samples.write_log(tmp_path / "log.jsonl", chats), tmp_path / "out").temperature == usual


def test_a_stored_conversation_has_only_the_fields_that_it_uses():
    context = Message("user", "a"), Message("assistant", "", "[]"), Message("assistant", "b", reasoning="c")
    stored = '[[["user", "a"], ["assistant", "", "[]", ""], ["assistant", "b", "", "", "", "c"]], "d"]'
    assert Conversation(context, "d").to_json() == stored
    with_ids = Conversation((Message("tool", "a", call_ids='["x"]'),), "b")
    assert Conversation.from_json(with_ids.to_json()) == with_ids
