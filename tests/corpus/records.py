"""One conversation, as gateways, vendors and spreadsheets write it."""

import json

from tests import samples
from vocabx.config.sections.corpus import Corpus
from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.readers.logs import LogReader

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


def exchange(**request):
    return {"request": request, "response": choice()}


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
