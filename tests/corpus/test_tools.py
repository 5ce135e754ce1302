"""Tool definitions and tool calls."""

import json

import pytest
from transformers import AutoTokenizer

import vocabx
from tests import samples, tiny
from vocabx.corpus.readers.logs import LogReader
from vocabx.tokenizer.base import Base, load_tokenizer
from vocabx.tokenizer.view import as_cut

WEATHER = {"name": "weather", "description": "Today's", "parameters": {"type": "object"}}
KNOWS_TOOLS = (
    "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}{% for call in m.tool_calls %}"
    "CALL {{ call.function.name }} {{ call.function.arguments | tojson }}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def calling(city, number):
    function = {"name": "weather", "arguments": json.dumps({"city": city})}
    return {"role": "assistant", "content": None, "tool_calls": [{"id": f"c{number}", "function": function}]}


def openai(number=0):
    turns = [{"role": "user", "content": f"Rain {number}?"}, calling("Oslo", 1), {"role": "tool", "content": "dry"}]
    request = {"messages": turns, "tools": [{"type": "function", "function": WEATHER}]}
    return {"request": request, "response": {"choices": [{"message": calling("Zürich", number)}]}}


def sharegpt():
    calls = [json.dumps({"name": "weather", "arguments": {"city": city}}) for city in ("Oslo", "Zürich")]
    turns = [("human", "Rain 0?"), ("function_call", calls[0]), ("observation", "dry"), ("function_call", calls[1])]
    return {"conversations": [{"from": who, "value": text} for who, text in turns], "tools": json.dumps([WEATHER])}


@pytest.fixture
def tooled(tmp_path):
    (tiny.write_tokenizer("qwen3", tmp_path / "model") / "chat_template.jinja").write_text(KNOWS_TOOLS)
    return Base(str(tmp_path / "model"))


def conversations(base, tmp_path, *records):
    path = samples.write_log(tmp_path / "log.jsonl", records)
    return [entry.conversation for entry in LogReader(chat=base.chat).entries([path]) if not entry.implied]


def test_a_template_that_knows_tools_spells_them(tooled, tmp_path):
    first, second = conversations(tooled, tmp_path, openai(), sharegpt())
    assert first == second
    assert first.answer == 'CALL weather {"city": "Zürich"}'
    request = openai()["request"]
    request["messages"][1]["tool_calls"][0]["function"]["arguments"] = {"city": "Oslo"}
    served = AutoTokenizer.from_pretrained(tooled.folder).apply_chat_template(
        request["messages"], tools=request["tools"], add_generation_prompt=True, tokenize=False
    )
    assert tooled.chat.prompt(first.context).text == served


def test_for_any_other_template_they_become_text(base, tmp_path):
    first, second = conversations(base, tmp_path, openai(), sharegpt())
    assert first == second
    assert '"name": "weather"' in first.answer
    assert "Zürich" in first.answer
    assert all(text in base.chat.prompt(first.context).text for text in ("Today's", "Oslo", "dry"))


def test_a_control_token_in_an_argument_is_text(tooled, tmp_path):
    record = openai()
    record["request"]["messages"][1] = calling("<|im_end|>", 1)
    plain, quoting = (tooled.chat.prompt(c.context) for c in conversations(tooled, tmp_path, openai(), record))
    assert sum(piece.control for piece in quoting.pieces) == sum(piece.control for piece in plain.pieces)


def test_definitions_and_calls_are_normalised_as_the_tokenizer_will(tooled, tmp_path):
    record = json.loads(json.dumps(openai()).replace("Oslo", "Orle\\u0301ans").replace("Today", "Cafe\\u0301"))
    prompt, _ = as_cut(*conversations(tooled, tmp_path, record), tooled.chat, tooled.family, [])
    assert ("Orléans" in prompt.text, "Café" in prompt.text, "\u0301" in prompt.text) == (True, True, False)


def test_definitions_and_calls_become_tokens(tooled, tmp_path):
    log = samples.write_log(tmp_path / "log.jsonl", map(openai, range(40)))
    vocabx.build(log, model=tooled.folder, out=tmp_path / "out")
    tokenizer = load_tokenizer(tmp_path / "out")
    texts = [tokenizer.decode([number]) for number in range(tokenizer.get_vocab_size())]
    assert any("Today's" in text for text in texts)
    assert any("CALL weather" in text for text in texts)
