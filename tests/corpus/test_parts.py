"""Tool calls, reasoning and media, in each vendor's spelling."""

import json

import pytest

from tests.corpus.records import (
    ANSWER,
    ARGUMENTS,
    ASKED,
    CHAT,
    OPENAI_TOOL,
    RESULT_TEXT,
    TOOL_USES,
    TURNS,
    reading,
    turn,
)
from vocabx import VocabxError
from vocabx.corpus.conversation import Message
from vocabx.corpus.readers.logs import LogReader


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
