"""What gateways, vendors and spreadsheets write, and what of it must not be learned from."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import forms, samples
from tests.corpus.records import (
    ANSWER,
    ASKED,
    CHAT,
    CLAUDE,
    FORMS,
    GEMINI,
    MEANT,
    OPENAI_TOOL,
    OUTPUT,
    RULES,
    TOOL,
    TOOL_USES,
    TURNS,
    bedrock,
    candidate,
    choice,
    flat,
    generation,
    langchain,
    otel,
    reading,
    span,
    turn,
)
from vocabx import VocabxError
from vocabx.corpus.conversation import PREFILL, RAW, Conversation, Message
from vocabx.corpus.readers.logs import LogReader


@pytest.mark.parametrize("container", ["log.jsonl", "excel.csv", "pandas.csv", "pandas.json", "log.parquet"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_conversation_and_leaves_nothing_unread(form, container, tmp_path):
    if container == "log.parquet" and form in ("Responses items", "Bedrock Converse", "a decorated function"):
        pytest.skip("Parquet cannot hold an empty object, or text in one turn and parts in the next")
    if container == "pandas.csv" and form == "an object as answer":
        pytest.skip("an answer in Python's spelling is text")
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
        ("not a model call", {"type": "SPAN", "input": None, "output": None}),
        ("not a model call", {"type": "chain", "traceId": "1"}),
        ("not a model call", {"run_type": "tool", "inputs": {"input": "lamp"}, "outputs": {"output": "found"}}),
        ("not a model call", {"call_type": "aembedding", "messages": ["lamp"], "response": {"data": []}}),
        ("not a model call", span({"http.method": "GET"})),
        ("not a model call", span({"gen_ai.operation.name": "invoke_agent", **flat("gen_ai.prompt", TURNS)})),
        ("not a model call", bedrock({"inputText": "lamp"}, {"embedding": [0.5]})),
        ("request not logged", generation(None, CHAT[-1])),
        ("request not logged", bedrock(None, CLAUDE)),
        ("request not logged", {"messages": {}, "proxy_server_request": {}, "response": {}}),
        ("request not logged", {"request": {"input": ASKED, "previous_response_id": "r1"}, "response": OUTPUT}),
        (
            "shortened in the log",
            {"messages": TURNS, "response": choice("It i... (litellm_truncated 90 chars) ...ay.")},
        ),
        ("shortened in the log", {"messages": [turn("user", "Wh... (litellm_truncated 9 chars)"), CHAT[-1]]}),
        ("shortened in the log", generation(TURNS, "<truncated due to size exceeding limit>")),
        ("shortened in the log", generation(TURNS, '{"role": "assistant", "content": "I... (litellm_truncated)')),
        ("shortened in the log", {"prompt": ASKED, "response": "It is on its... [TRUNCATED]"}),
        ("shortened in the log", {"prompt": ASKED, "response": "It is on its", "truncated": True}),
        ("weighted zero", {"messages": [*TURNS, turn("assistant", ANSWER, loss_weight=0.0)]}),
        ("rejected", {"messages": CHAT, "kto_tag": False}),
        ("cut off", generation(TURNS, [otel("assistant", "It") | {"finish_reason": "length"}])),
        ("cut off", generation(TURNS, langchain("AIMessage", "It", response_metadata={"finish_reason": "length"}))),
        ("cut off", bedrock({"messages": TURNS}, {"output": {"message": CHAT[-1]}, "stopReason": "max_tokens"})),
        ("cut off", {"request": GEMINI, "response": candidate("FinishReason.MAX_TOKENS")}),
        ("failed", span(flat("gen_ai.prompt", TURNS), status={"code": 2})),
        ("empty", {"prompt": ASKED, "response": float("nan")}),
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
    records = [{"prompt": ASKED, "response": response} for response in (answer, json.loads(answer))]
    assert [conversation.answer for conversation in reading(tmp_path / "log.jsonl", records)[0]] == [answer, answer]


@pytest.mark.parametrize(
    "beside",
    [
        {"columns": ["item"], "rows": [["lamp"]]},
        {"data": [{"text": "lamp"}]},
        {"config": {"system": "linux"}, "extra": {"tools": ["hammer"]}, "metadata": {"tools": ["saw"]}},
        {"call_type": "profile", "trace_id": "1", "type": "event"},
        {"span_id": "1", "attributes": {"colour": "red"}},
        {"label": 3, "error": "false"},
    ],
)
def test_a_plain_record_is_not_mistaken_for_an_export(beside, tmp_path):
    answer = [{"name": "lamp", "generation": 2, "choices": ["a"], "type": "LAMP", "text": "lamp"}]
    found, _ = reading(tmp_path / "log.jsonl", [{"prompt": ASKED, "completion": answer, **beside}])
    assert found == [Conversation((Message("user", ASKED),), json.dumps(answer))]


def test_columns_may_point_into_a_span_of_no_known_kind(tmp_path):
    records = [span({"app.in": TURNS, "app.out": ANSWER}), span({"http.method": "GET"})]
    found, tally = reading(
        tmp_path / "log.jsonl", records, prompt_column="attributes.app.in", answer_column="attributes.app.out"
    )
    assert (found, tally.left_out) == ([MEANT], {"not a model call": 1})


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
    assert [(conversation.context[0].content, conversation.answer) for conversation in found] == [
        ("q0", "a0"),
        ("q1", "a1"),
        ("q2", ANSWER),
    ]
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


@pytest.mark.parametrize(
    ("side", "value"),
    [
        ("prompt", {"payload": {"turns": TURNS}}),
        ("prompt", json.dumps(TURNS)),
        ("prompt", json.dumps({"messages": TURNS})[:-9]),
        ("prompt", "[HumanMessage(content='Hi', additional_kwargs={})]"),
        ("answer", {"result": {"reply": CHAT[-1]}}),
        ("answer", json.dumps(CHAT[-1])),
        ("answer", {"reply": "Soon.", "usage": {"output_tokens": 2}}),
        ("answer", "ChatCompletion(id='c1', choices=[])"),
        ("answer", 'data: {"id": "c1", "choices": [{"delta": {"content": "So"}}]}'),
    ],
)
def test_an_envelope_that_is_not_understood_is_text_only_if_the_user_says_so(side, value, tmp_path):
    record = {"prompt": ASKED, "answer": ANSWER, side: value}
    with pytest.raises(VocabxError, match=rf"line 1: the {side} (has the keys \(\w|begins).*verbatim to {side}"):
        reading(tmp_path / "log.jsonl", [record])
    [found], _ = reading(tmp_path / "log.jsonl", verbatim=side)
    text = value if isinstance(value, str) else json.dumps(value)
    assert (found.context[0].content, found.answer) == ((text, ANSWER) if side == "prompt" else (ASKED, text))


@given(st.lists(st.sampled_from(["data", "body", "kwargs", "output", "x", 0]), max_size=4), st.data())
def test_no_wrapping_gets_an_envelope_taught(tmp_path, wrappers, data):
    side = data.draw(st.sampled_from(["input", "output"]))
    bodies = [TURNS, {"messages": TURNS}, GEMINI] if side == "input" else [choice(), candidate(), CLAUDE, OUTPUT]
    value = data.draw(st.sampled_from(bodies))
    for wrapper in wrappers:
        value = data.draw(st.sampled_from([json.dumps(value), repr(value), value]))
        value = {wrapper: value} if wrapper else [value]
    try:
        found, _ = reading(tmp_path / "log.jsonl", [{"input": ASKED, "output": ANSWER, side: value}])
    except VocabxError:
        return
    assert [(conversation.context[-1].content, conversation.answer) for conversation in found] == [(ASKED, ANSWER)]


@pytest.mark.parametrize(
    ("record", "path", "others"),
    [
        ({"history": CHAT}, "history", {}),
        ({"log": json.dumps([{"turns": CHAT}])}, "log.0.turns", {}),
        ({"input": {"payload": TURNS}, "output": ANSWER}, "input.payload", {"answer_column": "output"}),
    ],
)
def test_the_setting_that_an_error_names_reads_the_record(record, path, others, tmp_path):
    with pytest.raises(VocabxError, match=rf"corpus\.messages_column to {path}(,|$)"):
        reading(tmp_path / "log.jsonl", [record])
    assert reading(tmp_path / "log.jsonl", messages_column=path, **others)[0] == [MEANT]


def spoiled(value, draw):
    """With one of its members, at any depth, replaced."""
    if not isinstance(value, dict | list) or not value or draw.random() < 0.2:
        return draw.choice([None, 7, True, "", "text", [], {}, [[]], [7], [{}], {"a": 1}, [value], str(value)])
    if isinstance(value, list):
        position = draw.randrange(len(value))
        return [*value[:position], spoiled(value[position], draw), *value[position + 1 :]]
    key = draw.choice(list(value))
    return value | {key: spoiled(value[key], draw)}


def test_a_spoiled_record_is_read_or_counted_and_never_crashes(tmp_path):
    draw = random.Random(0)
    records = [spoiled(record, draw) for record in (*FORMS.values(), *TOOL_USES.values()) for _ in range(60)]
    found, tally = reading(tmp_path / "log.jsonl", records, skip_share=0.99)
    assert (tally.read, bool(found), bool(tally.skipped)) == (len(records), True, True)


def test_a_whole_chat_named_as_both_sides_comes_once(tmp_path):
    assert reading(tmp_path / "log.jsonl", [{"history": CHAT}], prompt_column="history", answer_column="history")[
        0
    ] == [MEANT]


@pytest.mark.parametrize("container", ["log.jsonl", "log.csv"])
def test_jmespath_points_at_the_chat_the_answer_and_the_tools(container, tmp_path):
    steps = [{"kind": "lookup", "in": "lamp"}, {"kind": "llm", "in": TURNS, "out": json.dumps(CHAT[-1])}]
    record = {"Steps": steps, "kit": [{"spec": TOOL}], "Reply (final)": ANSWER}
    (tmp_path / container).write_bytes(forms.CONTAINERS[container]([record]))
    chat = "Steps[?kind=='llm'] | [0].in"
    for answer in "from_json(Steps[-1].out)", "Reply (final)":
        assert reading(tmp_path / container, messages_column=chat, answer_column=answer)[0] == [MEANT]
    [found], _ = reading(tmp_path / container, messages_column=chat, answer_column=answer, tools_column="kit[].spec")
    assert json.dumps(OPENAI_TOOL) in found.context[0].content
    with pytest.raises(VocabxError, match=r"line \d: .*fails as JMESPath"):
        reading(tmp_path / container, messages_column="Steps[?")


def test_a_trace_gives_its_model_calls(tmp_path):
    observations = [{"type": "SPAN", "input": None, "output": None}, generation(TURNS, CHAT[-1])]
    trace = {"input": "lamp", "output": "found", "userId": "ann", "observations": observations}
    attributes = flat("gen_ai.prompt", TURNS) | flat("gen_ai.completion", CHAT[2:]) | {"enduser.id": "bo"}
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    export = {"resourceSpans": [{"scopeSpans": [{"spans": [{"spanId": "1"}, {"spanId": "2", "attributes": listed}]}]}]}
    reader = LogReader()
    entries = reader.entries([samples.write_log(tmp_path / "log.jsonl", [trace, export])])
    assert [(entry.conversation, entry.user) for entry in entries] == [(MEANT, "ann"), (MEANT, "bo")]
    assert reader.tally.left_out == {"not a model call": 2}


def test_requests_alone_are_read_if_allowed(tmp_path):
    records = [{"messages": TURNS}, {"system": RULES, "prompt": ASKED}, {"request": {"messages": TURNS}}]
    assert reading(tmp_path / "log.jsonl", records, unanswered=True)[0] == [MEANT._replace(answer="")] * 3
    with pytest.raises(VocabxError, match=r"corpus\.unanswered"):
        reading(tmp_path / "log.jsonl")
