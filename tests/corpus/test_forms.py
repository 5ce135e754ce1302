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

RULES = "Sort the mail."
ASKED = "Where is my lamp?"
ANSWER = '{"desk": "post", "soon": true}'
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


def generation(request, response, **more):
    return {"type": "GENERATION", "input": request, "output": response, **more}


def bedrock(request, response):
    sides = {"input": {"inputBodyJson": request}, "output": {"outputBodyJson": response}}
    return {"schemaType": "ModelInvocationLog", "operation": "Converse", **sides}


def langchain(kind, content, **more):
    return {
        "lc": 1,
        "type": "constructor",
        "id": ["langchain", "messages", kind],
        "kwargs": {"content": content, **more},
    }


def span(attributes, **more):
    return {"span_id": "7", "attributes": attributes, **more}


def otel(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def flat(prefix, turns, within=""):
    return {f"{prefix}.{number}.{within}{key}": said[key] for number, said in enumerate(turns) for key in said}


KINDS = ("system", "human", "ai")
SAID = (RULES, ASKED, ANSWER)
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
        "messages": [turn(message["role"], [{"type": "text", "value": message["content"]}]) for message in CHAT]
    },
    "an object as answer": {"system": RULES, "instruction": ASKED, "output": json.loads(ANSWER)},
    "a system prompt's key": {"System Prompt": RULES, "Prompt": ASKED, "Response": ANSWER},
    "a preference": {"prompt": TURNS, "chosen": CHAT[2:], "rejected": [turn("assistant", "No.")]},
    "Bedrock Converse": bedrock(
        {"system": [{"text": RULES}, {"cachePoint": {}}], "messages": [turn("user", [{"text": ASKED}])]},
        {"output": {"message": turn("assistant", [{"text": ANSWER}])}, "stopReason": "end_turn"},
    ),
    "Bedrock InvokeModel": bedrock({"system": RULES, "messages": TURNS[1:]}, CLAUDE),
    "Bedrock's bodies as a pair": {
        "input": {"inputBodyJson": {"messages": TURNS}},
        "output": {"outputBodyJson": choice()},
    },
    "Gemini's SDK with a text": generation(
        {"model": "m", "contents": ASKED, "config": {"system_instruction": RULES}}, candidate()
    ),
    "Gemini's SDK with loose parts": generation({"contents": [ASKED], "systemInstruction": parts(RULES)}, candidate()),
    "one message": generation(TURNS[1], CHAT[-1], modelParameters={"system": RULES}),
    "instructions in the response": generation(TURNS[1:], OUTPUT | {"instructions": RULES}),
    "an answer without its role": generation(TURNS, {"content": ANSWER, "tool_calls": []}),
    "a decorated function": generation({"args": [], "kwargs": {"messages": TURNS}}, choice()),
    "LangChain's classes": {
        "run_type": "llm",
        "inputs": {"messages": [[langchain("SystemMessage", RULES), langchain("HumanMessage", ASKED)]]},
        "outputs": {"generations": [[{"text": ANSWER, "message": langchain("AIMessage", ANSWER)}]]},
    },
    "LangChain's dicts": {
        "messages": [{"type": kind, "data": {"content": text}} for kind, text in zip(KINDS, SAID, strict=True)]
    },
    "LangChain's types": generation(
        [{"type": "system", "content": RULES}, {"type": "human", "content": ASKED}], {"type": "ai", "content": ANSWER}
    ),
    "LangChain's pairs": {"input": [["system", RULES], ["human", ASKED]], "output": ANSWER},
    "LiteLLM's spend log": {"messages": "{}", "proxy_server_request": {"messages": TURNS}, "response": choice()},
    "a chosen turn": {
        "conversations": [{"from": "system", "value": RULES}, {"from": "human", "value": ASKED}],
        "chosen": {"from": "gpt", "value": ANSWER},
        "rejected": {"from": "gpt", "value": "No."},
    },
    "OpenTelemetry": span(
        {
            "gen_ai.operation.name": "chat",
            "gen_ai.system_instructions": json.dumps([{"type": "text", "content": RULES}]),
            "gen_ai.input.messages": json.dumps([otel("user", ASKED)]),
            "gen_ai.output.messages": json.dumps([otel("assistant", ANSWER), otel("assistant", "A second choice.")]),
        }
    ),
    "OpenLLMetry": span(flat("gen_ai.prompt", TURNS) | flat("gen_ai.completion", CHAT[2:])),
    "OpenInference": span(
        flat("llm.input_messages", TURNS, "message.") | flat("llm.output_messages", CHAT[2:], "message.")
    ),
    "a column for each attribute": flat("attributes.gen_ai.prompt", TURNS)
    | flat("attributes.gen_ai.completion", CHAT[2:]),
    "markup": {"text": "".join(f"<|im_start|>{message['role']}\n{message['content']}<|im_end|>\n" for message in CHAT)},
}


def reading(path, records=None, **options):
    reader = LogReader(Corpus(path=str(samples.write_log(path, records) if records else path), **options))
    return [entry.conversation for entry in reader.entries(reader.files().train)], reader.tally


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


SCHEMA = {"type": "object"}
ARGUMENTS = {"item": "lamp"}
RESULT = {"at": "depot"}
RESULT_TEXT = json.dumps(RESULT)
CALL = {"name": "find", "arguments": json.dumps(ARGUMENTS)}
TOOL = {"name": "find", "parameters": SCHEMA}
OPENAI_TOOL = {"type": "function", "function": TOOL}
OPENAI_CALL = {"id": "k1", "type": "function", "function": CALL}
CALLED = [turn("assistant", None, tool_calls=[OPENAI_CALL]), turn("tool", RESULT_TEXT, tool_call_id="k1")]
ITEMS = [
    {"type": "function_call", "id": "fc_9", "call_id": "k1", **CALL},
    {"type": "function_call_output", "call_id": "k1", "output": RESULT_TEXT},
]


def with_parts(call, result, result_role="user", key="content"):
    return [TURNS[1], {"role": "assistant", key: [call]}, {"role": result_role, key: [result]}]


def exchange(**request):
    return {"request": request, "response": choice()}


TOOL_USES = {
    "OpenAI": exchange(messages=[TURNS[1], *CALLED], tools=[OPENAI_TOOL]),
    "Responses": exchange(input=[TURNS[1], *ITEMS], tools=[{"type": "function", **TOOL}]),
    "Responses, echoed": generation([TURNS[1], *ITEMS], OUTPUT | {"tools": [{"type": "function", **TOOL}]}),
    "Anthropic": exchange(
        messages=with_parts(
            {"type": "tool_use", "id": "k1", "name": "find", "input": ARGUMENTS},
            {"type": "tool_result", "tool_use_id": "k1", "content": RESULT_TEXT},
        ),
        tools=[{"name": "find", "input_schema": SCHEMA}],
    ),
    "Gemini": exchange(
        contents=with_parts(
            {"functionCall": {"id": "k1", "name": "find", "args": ARGUMENTS}, "thoughtSignature": "c2ln"},
            {"functionResponse": {"id": "k1", "name": "find", "response": RESULT}},
            key="parts",
        ),
        tools=[{"functionDeclarations": [TOOL]}],
    ),
    "Bedrock": exchange(
        messages=with_parts(
            {"toolUse": {"toolUseId": "k1", "name": "find", "input": ARGUMENTS}},
            {"toolResult": {"toolUseId": "k1", "content": [{"json": RESULT}], "status": "success"}},
        ),
        toolConfig={"tools": [{"toolSpec": {"name": "find", "inputSchema": {"json": SCHEMA}}}]},
    ),
    "OpenTelemetry": generation(
        with_parts(
            {"type": "tool_call", "id": "k1", "name": "find", "arguments": ARGUMENTS},
            {"type": "tool_call_response", "id": "k1", "response": RESULT},
            "tool",
            "parts",
        ),
        [otel("assistant", ANSWER)],
        metadata={"tools": [OPENAI_TOOL]},
    ),
    "Vercel": exchange(
        messages=with_parts(
            {"type": "tool-call", "toolCallId": "k1", "toolName": "find", "input": ARGUMENTS},
            {"type": "tool-result", "toolCallId": "k1", "output": {"type": "json", "value": RESULT}},
            "tool",
        ),
        tools=[json.dumps({"type": "function", "name": "find", "inputSchema": SCHEMA})],
    ),
    "LangChain in Langfuse": generation(
        [
            TURNS[1],
            turn("assistant", "", additional_kwargs={"tool_calls": [OPENAI_CALL]}),
            CALLED[1],
            turn("tool", OPENAI_TOOL),
        ],
        CHAT[-1],
    ),
    "LangChain in LangSmith": {
        "run_type": "llm",
        "inputs": {
            "messages": [
                langchain("HumanMessage", ASKED),
                langchain(
                    "AIMessage",
                    [{"type": "tool_use", "id": "k1", "name": "find", "input": ARGUMENTS}],
                    tool_calls=[{"id": "k1", "name": "find", "args": ARGUMENTS, "type": "tool_call"}],
                ),
                langchain("ToolMessage", RESULT_TEXT, tool_call_id="k1"),
            ]
        },
        "outputs": {"generations": [[{"message": langchain("AIMessage", ANSWER)}]]},
        "extra": {"invocation_params": {"tools": [OPENAI_TOOL]}},
    },
    "LLaMA-Factory": {
        "messages": [
            TURNS[1],
            turn("assistant", [{"type": "tool_call", "value": json.dumps({"id": "k1", **CALL})}]),
            turn("tool", [{"type": "text", "value": RESULT_TEXT}], tool_call_id="k1"),
            CHAT[-1],
        ],
        "tools": json.dumps([TOOL]),
    },
    "OpenInference": span(
        flat("llm.input_messages", [TURNS[1], {"role": "assistant"}, CALLED[1]], "message.")
        | flat("llm.input_messages.1.message.tool_calls", [{"id": "k1"}], "tool_call.")
        | flat("llm.input_messages.1.message.tool_calls", [CALL], "tool_call.function.")
        | flat("llm.output_messages", CHAT[2:], "message.")
        | {"llm.tools.0.tool.json_schema": json.dumps(OPENAI_TOOL)}
    ),
}


@pytest.mark.parametrize("vendor", TOOL_USES)
def test_every_vendors_tool_calls_are_the_same(vendor, tmp_path):
    found, tally = reading(tmp_path / "log.jsonl", [TOOL_USES[vendor]])
    assert (['"find"' in conversation.answer for conversation in found], tally.unread) == ([True, False], {})
    [logged] = LogReader().records([tmp_path / "log.jsonl"])
    calls = json.dumps([{"type": "function", "function": {"name": "find", "arguments": ARGUMENTS}}])
    assert [message._replace(name="") for message in logged.reading.turns] == [
        Message("user", ASKED, tools=json.dumps([OPENAI_TOOL])),
        Message("assistant", "", calls, call_ids='["k1"]'),
        Message("tool", RESULT_TEXT, call_ids='["k1"]'),
        Message("assistant", ANSWER),
    ]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "thinking", "thinking": "A lamp.", "signature": "c2ln"},
        {"text": "A lamp.", "thought": True},
        {"reasoningContent": {"reasoningText": {"text": "A lamp.", "signature": "c2ln"}}},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "A lamp."}]},
        {"type": "reasoning", "value": "A lamp."},
    ],
)
def test_every_vendors_reasoning_is_the_same(part, tmp_path):
    [found], _ = reading(tmp_path / "log.jsonl", [{"messages": [*TURNS, turn("assistant", [part, {"text": ANSWER}])]}])
    assert found.answer == f"<think>\nA lamp.\n</think>\n\n{ANSWER}"


@pytest.mark.parametrize(
    "part",
    [{"type": "blob", "content": "aGk="}, {"type": "image_url", "value": "a.png"}, {"inlineData": {"data": "aGk="}}],
)
def test_media_are_never_text(part, tmp_path):
    with pytest.raises(VocabxError, match="images and audio"):
        reading(tmp_path / "log.jsonl", [{"messages": [turn("user", [{"text": ASKED}, part]), CHAT[-1]]}])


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


def chat_of(name, length):
    return [turn(role, f"{role} {number} of chat {name}") for number in range(length) for role in ("user", "assistant")]


@given(st.lists(st.sets(st.integers(1, 5), min_size=1), min_size=1, max_size=4), st.randoms())
def test_each_turn_counts_once_whichever_calls_were_logged(tmp_path, logged, draw):
    records = [{"messages": chat_of(name, length)} for name, lengths in enumerate(logged) for length in lengths]
    draw.shuffle(records)
    wanted = [
        message["content"] for name, lengths in enumerate(logged) for message in chat_of(name, max(lengths))[1::2]
    ]
    assert sorted(conversation.answer for conversation in reading(tmp_path / "log.jsonl", records)[0]) == sorted(wanted)
    assert len(reading(tmp_path / "log.jsonl", turns="last")[0]) == len(records)


def test_a_turn_that_was_left_out_stays_out_when_a_later_call_repeats_it(tmp_path):
    chat = chat_of("a", 2)
    records = [{"messages": chat}, {"messages": chat[:1], "response": choice(chat[1]["content"], "length")}]
    assert [conversation.answer for conversation in reading(tmp_path / "log.jsonl", records)[0]] == [chat[3]["content"]]


def test_a_chat_stays_on_one_side_and_shots_do_not_join_all_chats(tmp_path):
    records = [{"messages": chat_of("of examples", 2) + chat_of(name, 2)} for name in range(200)]
    reader = LogReader(
        Corpus(path=str(samples.write_log(tmp_path / "log.jsonl", random.Random(0).sample(records, 200))))
    )
    write_splits(reader, None, Sample(test_share=0.3), tmp_path)
    train, test = (
        {conversation.answer.split()[-1] for conversation in Splits(tmp_path).conversations(side)}
        for side in ("train", "test")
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
