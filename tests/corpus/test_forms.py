"""What gateways, vendors and spreadsheets write, and what of it must not be learned from."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import forms, samples
from vocabx import VocabxError
from vocabx.config.sections.corpus import Corpus, Sample
from vocabx.corpus.conversation import PREFILL, RAW, Conversation, Message
from vocabx.corpus.readers import logs
from vocabx.corpus.readers.logs import LogReader
from vocabx.corpus.shards import write_splits
from vocabx.corpus.splits import Splits

RULES, ASKED, ANSWER = "Sort the mail.", "Where is my lamp?", '{"desk": "post", "soon": true}'
MEANT = Conversation((Message("system", RULES), Message("user", ASKED)), ANSWER)


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def choice(content=ANSWER, reason="stop", **more):
    return {
        "id": "c1",
        "choices": [{"index": 0, "finish_reason": reason, "message": turn("assistant", content, **more)}],
    }


def parts(text, **more):
    return {"parts": [{"text": text}], **more}


def candidate(reason="STOP"):
    return {"candidates": [{"content": parts(ANSWER, role="model"), "finishReason": reason}], "modelVersion": "m"}


TURNS = [turn("system", RULES), turn("user", ASKED)]
CHAT = [*TURNS, turn("assistant", ANSWER)]
CLAUDE = {
    "type": "message",
    "role": "assistant",
    "content": [{"type": "text", "text": ANSWER}],
    "stop_reason": "end_turn",
}
OUTPUT = {
    "object": "response",
    "output": [{"type": "message", **turn("assistant", [{"type": "output_text", "text": ANSWER}])}],
}
GEMINI = {"systemInstruction": parts(RULES), "contents": [parts(ASKED)]}
FORMS = {
    "LiteLLM": {"call_type": "acompletion", "status": "success", "messages": TURNS, "response": choice()},
    "LiteLLM with text": {"call_type": "acompletion", "messages": TURNS, "response": ANSWER},
    "an answer logged twice": {"messages": CHAT, "response": choice()},
    "merged sides": {"messages": TURNS, **choice()},
    "Langfuse": {"type": "GENERATION", "input": {"messages": TURNS}, "output": CHAT[-1]},
    "Langfuse as text": {"type": "GENERATION", "input": json.dumps(TURNS), "output": json.dumps(CHAT[-1])},
    "Langfuse with a bare answer": {"type": "GENERATION", "input": json.dumps(TURNS), "output": ANSWER},
    "Responses": {"request": {"instructions": RULES, "input": ASKED}, "response": OUTPUT},
    "Responses items": {
        "request": {"input": [TURNS[0], turn("user", [{"type": "input_text", "text": ASKED}])]},
        "response": OUTPUT,
    },
    "Anthropic": {"request": {"system": [{"type": "text", "text": RULES}], "messages": TURNS[1:]}, "response": CLAUDE},
    "Gemini": {"request": GEMINI, "response": candidate()},
    "Gemini tuning": GEMINI | {"contents": [parts(ASKED, role="user"), parts(ANSWER, role="model")]},
    "bodies as text": {
        "request": {"body": json.dumps({"messages": TURNS})},
        "response": {"body": json.dumps(choice())},
    },
    "a body as text, and a bare answer": {"request": json.dumps({"messages": TURNS}), "response": ANSWER},
    "whole chats as preferences": {"prompt": ASKED, "chosen": CHAT, "rejected": CHAT},
    "Ollama": {"request": {"messages": TURNS}, "response": {"message": CHAT[-1], "done_reason": "stop"}},
    "parts with a value": {
        "messages": [turn(own["role"], [{"type": "text", "value": own["content"]}]) for own in CHAT]
    },
    "an object as answer": {"system": RULES, "instruction": ASKED, "output": json.loads(ANSWER)},
    "a system prompt's key": {"System Prompt": RULES, "Prompt": ASKED, "Response": ANSWER},
    "a preference": {"prompt": TURNS, "chosen": CHAT[2:], "rejected": [turn("assistant", "No.")]},
    "markup": {"text": "".join(f"<|im_start|>{own['role']}\n{own['content']}<|im_end|>\n" for own in CHAT)},
}


def reading(path, records=None, **options):
    reader = LogReader(Corpus(path=str(samples.write_log(path, records) if records else path), **options))
    return [entry.conversation for entry in reader.entries(reader.files().train)], reader.tally


@pytest.mark.parametrize("container", ["log.jsonl", "excel.csv", "log.parquet"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_conversation_and_leaves_nothing_unread(form, container, tmp_path):
    if container == "log.parquet" and form == "Responses items":
        pytest.skip("Parquet cannot hold text in one turn and parts in the next")
    (tmp_path / container).write_bytes(forms.CONTAINERS[container]([FORMS[form]]))
    found, tally = reading(tmp_path / container)
    assert (found, list(tally.unread), tally.left_out) == ([MEANT], [], {})


@pytest.mark.parametrize(
    ("reason", "record"),
    [
        ("rejected", {"messages": CHAT, "label": False}),
        ("rejected", {"prompt": ASKED, "completion": ANSWER, "label": "FALSE"}),
        ("weighted zero", {"messages": [*TURNS, turn("assistant", ANSWER, weight=0)]}),
        ("cut off", {"request": {"messages": TURNS}, "response": choice('{"de', "length")}),
        ("cut off", {"request": {"messages": TURNS}, "response": CLAUDE | {"stop_reason": "max_tokens"}}),
        ("cut off", {"request": {"input": ASKED}, "response": OUTPUT | {"status": "incomplete"}}),
        ("cut off", {"request": GEMINI, "response": candidate("MAX_TOKENS")}),
        ("cut off", {"prompt": ASKED, "response": '{"de', "finish_reason": "length"}),
        (
            "cut off",
            {"messages": TURNS, "response": choice(None, "length", tool_calls=[{"name": "f", "arguments": "{"}])},
        ),
        ("failed", {"request": GEMINI, "response": {"promptFeedback": {"blockReason": "SAFETY"}}}),
        ("empty", {"request": {"messages": TURNS}, "response": {"choices": []}}),
        ("empty", {"prompt": ASKED, "response": " "}),
        ("empty", {"prompt": ASKED, "response": None}),
        ("empty", {"prompt": "", "completion": "", "ms": "4780"}),
        ("empty", {"request": {"messages": TURNS}, "response": choice(None)}),
        ("failed", {"prompt": ASKED, "response": "", "error": "timeout"}),
        ("failed", {"request": {"messages": TURNS}, "response": {"error": {"message": "busy"}}}),
        ("failed", {"request": {"messages": TURNS}, "response": {"status_code": 500, "body": {}}}),
        ("failed", {"messages": TURNS, "response": {}, "status": "failure"}),
        ("failed", {"type": "GENERATION", "level": "ERROR", "input": TURNS, "output": "Rate limit"}),
        ("not a model call", {"type": "SPAN", "input": "lamp", "output": "found"}),
        ("redacted", {"messages": TURNS, "response": choice("redacted-by-litellm")}),
        ("loops", {"prompt": ASKED, "response": "!" * 140_000}),
    ],
)
def test_what_must_not_be_learned_is_left_out_and_counted(reason, record, tmp_path):
    found, tally = reading(tmp_path / "log.jsonl", [record, {"messages": CHAT, "label": True}])
    assert (found, tally.left_out) == ([MEANT], {reason: 1})


@pytest.mark.parametrize(
    "answer", ['{"choices": ["a", "b"]}', '{"role": "admin", "content": "a"}', '{"error": "typo", "status": "failed"}']
)
def test_an_answer_that_looks_like_an_envelope_is_an_answer(answer, tmp_path):
    records = [{"prompt": ASKED, "response": own} for own in (answer, json.loads(answer))]
    assert [own.answer for own in reading(tmp_path / "log.jsonl", records)[0]] == [answer, answer]


def test_a_batch_is_joined_in_the_order_of_its_requests(tmp_path):
    bodies = [{"custom_id": f"r{n}", "body": {"messages": [turn("user", f"q{n}")]}} for n in range(5)]
    results = [
        {"custom_id": "r3", "response": None, "error": {"code": "expired"}},
        {"custom_id": "r2", "result": {"type": "succeeded", "message": CLAUDE}},
        *({"custom_id": f"r{n}", "response": {"status_code": 200, "body": choice(f"a{n}")}} for n in (1, 0)),
    ]
    samples.write_log(tmp_path / "requests.jsonl", bodies)
    samples.write_log(tmp_path / "answers.jsonl", results)
    found, tally = reading(tmp_path)
    assert [(own.context[0].content, own.answer) for own in found] == [("q0", "a0"), ("q1", "a1"), ("q2", ANSWER)]
    assert tally.left_out == {"failed": 1, "empty": 1}
    with pytest.raises(VocabxError, match="both have the custom_id 'r0'"):
        reading(tmp_path / "twice.jsonl", bodies * 2)
    with pytest.raises(VocabxError, match=r"line 1: .*input file"):
        reading(tmp_path / "answers.jsonl")


def test_text_that_is_not_read_is_named(tmp_path):
    record = {"instruction": RULES, "context": ASKED, "response": ANSWER, "id": "a1", "meta": {"Notes": ["Be kind."]}}
    [found], tally = reading(tmp_path / "log.jsonl", [record])
    assert (found.context, list(tally.unread)) == ((Message("user", f"{RULES}\n\n{ASKED}"),), ["meta.Notes"])
    assert "corpus.system_column" in next(tally.notes())
    [found], tally = reading(tmp_path / "log.jsonl", system_column="meta.Notes.0")
    assert (found.context[0].content, tally.unread) == ("Be kind.", {})


def test_named_columns_reach_into_lists_and_envelopes(tmp_path):
    record = {"spans": [{"in": TURNS}], "out": choice()}
    for answer in "out", "out.choices.0.message", "out.choices.-1.message.content":
        assert reading(tmp_path / "log.jsonl", [record], prompt_column="spans.0.in", answer_column=answer)[0] == [MEANT]


def test_a_table_may_hold_turns_and_change_its_columns_order(tmp_path):
    rows = [{"prompt": TURNS, "completion": ANSWER}], [{"completion": ANSWER, "prompt": TURNS}]
    (tmp_path / "log.csv").write_bytes(b"".join(map(forms.table, rows)))
    assert reading(tmp_path / "log.csv")[0] == [MEANT, MEANT]


def test_a_prefill_and_a_plain_completion_end_the_prompt(tmp_path):
    records = [
        {"messages": [*TURNS, turn("assistant", "{")], "response": choice(ANSWER[1:])},
        {"request": {"prompt": "Desk:"}, "response": {"choices": [{"text": " post", "finish_reason": "stop"}]}},
    ]
    assert reading(tmp_path / "log.jsonl", records)[0] == [
        Conversation((*MEANT.context, Message(PREFILL, "{")), ANSWER[1:]),
        Conversation((Message(RAW, "Desk:"),), " post"),
    ]


def test_every_vendors_tool_calls_are_the_same(tmp_path):
    schema, arguments, result = {"type": "object"}, {"item": "lamp"}, {"at": "depot"}
    call = {"name": "find", "arguments": json.dumps(arguments)}
    said = [turn("assistant", None, tool_calls=[{"function": call}]), turn("tool", json.dumps(result))]
    items = [
        {"type": "function_call", "call_id": "1", **call},
        {"type": "function_call_output", "output": said[1]["content"]},
    ]
    blocks = (
        [{"type": "tool_use", "id": "1", "name": "find", "input": arguments}],
        [{"type": "tool_result", "content": said[1]["content"]}],
    )
    google = (
        [{"functionCall": {"name": "find", "args": arguments}}],
        [{"functionResponse": {"name": "find", "response": result}}],
    )
    requests = [
        {
            "messages": [TURNS[1], *said],
            "tools": [{"type": "function", "function": {"name": "find", "parameters": schema}}],
        },
        {"input": [TURNS[1], *items], "tools": [{"type": "function", "name": "find", "parameters": schema}]},
        {
            "messages": [TURNS[1], *map(turn, ("assistant", "user"), blocks)],
            "tools": [{"name": "find", "input_schema": schema}],
        },
        {
            "contents": [parts(ASKED), {"role": "model", "parts": google[0]}, {"role": "user", "parts": google[1]}],
            "tools": [{"functionDeclarations": [{"name": "find", "parameters": schema}]}],
        },
    ]
    first, *others = (reading(tmp_path / "log.jsonl", [{"request": own, "response": choice()}]) for own in requests)
    assert ['"find"' in own.answer for own in first[0]] == [True, False]
    assert [(found, tally.unread) for found, tally in others] == [(first[0], {})] * 3


def chat_of(name, length):
    return [turn(role, f"{role} {number} of chat {name}") for number in range(length) for role in ("user", "assistant")]


@given(st.lists(st.sets(st.integers(1, 5), min_size=1), min_size=1, max_size=4), st.randoms())
def test_each_turn_counts_once_whichever_calls_were_logged(tmp_path, logged, draw):
    records = [{"messages": chat_of(name, length)} for name, lengths in enumerate(logged) for length in lengths]
    draw.shuffle(records)
    wanted = [own["content"] for name, lengths in enumerate(logged) for own in chat_of(name, max(lengths))[1::2]]
    assert sorted(own.answer for own in reading(tmp_path / "log.jsonl", records)[0]) == sorted(wanted)
    assert len(reading(tmp_path / "log.jsonl", turns="last")[0]) == len(records)


def test_a_turn_that_was_left_out_stays_out_when_a_later_call_repeats_it(tmp_path):
    chat = chat_of("a", 2)
    records = [{"messages": chat}, {"messages": chat[:1], "response": choice(chat[1]["content"], "length")}]
    assert [own.answer for own in reading(tmp_path / "log.jsonl", records)[0]] == [chat[3]["content"]]


def test_a_chat_stays_on_one_side_and_shots_do_not_join_all_chats(tmp_path):
    records = [{"messages": chat_of("of examples", 2) + chat_of(name, 2)} for name in range(200)]
    reader = LogReader(
        Corpus(path=str(samples.write_log(tmp_path / "log.jsonl", random.Random(0).sample(records, 200))))
    )
    write_splits(reader, None, Sample(test_share=0.3), tmp_path)
    train, test = (
        {own.answer.split()[-1] for own in Splits(tmp_path).conversations(side)} for side in ("train", "test")
    )
    assert train & test <= {"examples"}
    assert 40 < len(test) < 80


def test_a_chat_too_long_to_unfold_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MAX_CHAT_CHARACTERS", 10_000)
    with pytest.raises(VocabxError, match=r"line 1: .*corpus\.turns"):
        reading(tmp_path / "log.jsonl", [{"messages": chat_of("a", 40)}])


def test_requests_alone_are_read_if_allowed(tmp_path):
    records = [{"messages": TURNS}, {"system": RULES, "prompt": ASKED}, {"request": {"messages": TURNS}}]
    assert reading(tmp_path / "log.jsonl", records, unanswered=True)[0] == [MEANT._replace(answer="")] * 3
    with pytest.raises(VocabxError, match=r"corpus\.unanswered"):
        reading(tmp_path / "log.jsonl")
