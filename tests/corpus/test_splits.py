"""Folding and splitting the logs."""

import pytest

from tests import samples
from vocabx.config.sections.corpus import Corpus, Sample
from vocabx.corpus.readers.logs import LogReader
from vocabx.corpus.shards import write_splits
from vocabx.corpus.splits import Splits


@pytest.fixture
def split(tmp_path_factory):
    def run(records, test=None, **options):
        folder = tmp_path_factory.mktemp("splits")
        corpus = Corpus(path=str(samples.write_log(folder / "log.jsonl", records)))
        write_splits(LogReader(corpus), test and samples.write_log(folder / "held", test), Sample(**options), folder)
        return {name: list(Splits(folder).records(name)) for name in ("train", "validation", "test")}

    return run


def test_copies_are_folded_and_no_request_is_on_two_sides(split):
    parts = split([samples.chat(f"Request {n % 500}", f"answer {n % 1000}") for n in range(3000)], validation_share=0.2)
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
    assert [record.voucher for record in parts["train"]] == [*range(15)] + [-1] * 25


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
    train, test = ({own.answer for own in Splits(tmp_path).conversations(split)} for split in ("train", "test"))
    assert (train & test, 15 < len(test) < 45) == (set(), True)
