"""The user and the temperature that a record names."""

import json

import pytest

from tests import samples
from tests.corpus.records import (
    ANSWER,
    ASKED,
    CHAT,
    CLAUDE,
    GEMINI,
    OUTPUT,
    TURNS,
    bedrock,
    exchange,
    flat,
    generation,
    reading,
    span,
)
from vocabx.config.sections.corpus import Corpus
from vocabx.corpus.readers.logs import LogReader


@pytest.mark.parametrize(
    ("record", "user"),
    [
        ({"messages": CHAT, "user": "ann"}, "ann"),
        ({"messages": CHAT, "User ID": 17.0}, "17"),
        ({"messages": CHAT, "user": {"id": 17, "plan": "free"}}, "17"),
        ({"messages": CHAT, "user": "the key's owner", "end_user": "ann"}, "ann"),
        ({"messages": CHAT, "user": "ann", "end_user": ""}, "ann"),
        ({"messages": CHAT, "metadata": json.dumps({"user_api_key_end_user_id": "ann"})}, "ann"),
        (exchange(messages=TURNS, metadata={"user_id": "ann"}), "ann"),
        (exchange(messages=TURNS, safety_identifier="ann"), "ann"),
        (generation(TURNS, ANSWER, userId="ann"), "ann"),
        ({"user": ASKED, "assistant": ANSWER}, None),
        ({"prompt": {"user": "ann", "asks": ASKED}, "answer": ANSWER}, None),
    ],
)
def test_the_usual_keys_name_the_user(record, user, tmp_path):
    log = samples.write_log(tmp_path / "log.jsonl", [record])
    assert [entry.user for entry in LogReader().entries([log])] == [user]
    assert [entry.user for entry in LogReader(Corpus(count_users=False)).entries([log])] == [None]


@pytest.mark.parametrize(
    ("record", "temperature"),
    [
        ({"messages": CHAT, "temperature": "0,7"}, 0.7),
        (exchange(messages=TURNS, temperature=0.7), 0.7),
        (exchange(messages=TURNS, options={"temperature": 0.7}), 0.7),
        (exchange(**GEMINI, generationConfig={"temperature": 0.699999988}), 0.7),
        (bedrock({"messages": TURNS, "inferenceConfig": {"temperature": 0.7}}, CLAUDE), 0.7),
        (generation(TURNS, ANSWER, modelParameters=json.dumps({"temperature": 0.7})), 0.7),
        (generation(TURNS, OUTPUT | {"temperature": 0.7}), 0.7),
        (generation(TURNS, ANSWER, metadata={"attributes": {"gen_ai.request.temperature": 0.7}}), 0.7),
        (span(flat("gen_ai.prompt", TURNS) | {"gen_ai.completion": ANSWER, "gen_ai.request.temperature": 0.7}), 0.7),
        ({"prompt": "Coat?", "answer": "No.", "temperature": 21.5}, 0.0),
        ({"prompt": {"temperature": 1.5}, "answer": "Cold."}, 0.0),
    ],
)
def test_the_temperature_is_found_where_clients_put_it(record, temperature, tmp_path):
    found, tally = reading(tmp_path / "log.jsonl", [record])
    assert (len(found), tally.temperature) == (1, temperature)


def test_a_stray_temperature_does_not_speak_for_the_log(tmp_path):
    records = [{"prompt": f"Coat {number}?", "answer": "No."} for number in range(20)]
    sampled = [{"messages": CHAT, "temperature": 0.7}]
    assert reading(tmp_path / "log.jsonl", records + sampled)[1].temperature == 0
    assert reading(tmp_path / "log.jsonl", records[:3] + sampled)[1].temperature == 0.7
