"""Check every chat template in a folder against transformers' `apply_chat_template`.

    python -m benchmarks.templates llama.cpp/models/templates

Each chat is written to a log and read as a user's would be, and the prompt of each of its answers must be the text that
transformers renders on the same day. Each template is also spoiled by one character, which the check must notice.
"""

import argparse
import copy
import datetime
import json
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

from vocabx.common.errors import VocabxError
from vocabx.corpus.chat import ChatFormat
from vocabx.corpus.readers.logs import LogReader
from vocabx.corpus.template import day_of

SAME = "same"
DIFFERENT = "different"
BOTH_REFUSE = "refused by both"
# transformers fails on the chat, or drops its tools or calls without a word. vocabx writes them as the docs say.
BEYOND = "not written by transformers"
SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


def message(role: str, content: str, **more: Any) -> dict[str, Any]:
    return {"role": role, "content": content, **more}


def call(call_id: str, part: str) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": "count_stock", "arguments": {"part": part}}}


PART = {"type": "string", "description": "The part's name."}
SCHEMA = {"type": "object", "properties": {"part": PART}, "required": ["part"]}
TOOLS = [
    {"type": "function", "function": {"name": "count_stock", "description": "Tally a part.", "parameters": SCHEMA}}
]
RULES = message("system", "You run the depot.")
ASKED = message("user", "Are we low on “rivets” & <clips>?")
ANSWER = message("assistant", "Not yet.")
CHATS: dict[str, dict[str, Any]] = {
    "plain": {"messages": [ASKED, ANSWER]},
    "system prompt": {"messages": [RULES, ASKED, ANSWER]},
    "several turns": {"messages": [RULES, ASKED, ANSWER, message("user", "And now?"), message("assistant", "Yes.")]},
    "tools offered": {"messages": [RULES, ASKED, ANSWER], "tools": TOOLS},
    "a call": {
        "messages": [
            ASKED,
            message("assistant", "", tool_calls=[call("k4Jd8sL2p", "grommet")]),
            message("tool", "12", tool_call_id="k4Jd8sL2p", name="count_stock"),
            ANSWER,
        ],
        "tools": TOOLS,
    },
    "two calls, answered out of order": {
        "messages": [
            ASKED,
            message("assistant", "", tool_calls=[call("k4Jd8sL2p", "grommet"), call("Zx71QmB0e", "hinge")]),
            message("tool", "5", tool_call_id="Zx71QmB0e"),
            message("tool", "12", tool_call_id="k4Jd8sL2p"),
            ANSWER,
        ],
        "tools": TOOLS,
    },
}


def with_text_arguments(turn: dict[str, Any]) -> dict[str, Any]:
    """As OpenAI's API has them, and as some templates need them."""
    turn = copy.deepcopy(turn)
    for tool_call in turn.get("tool_calls", ()):
        tool_call["function"]["arguments"] = json.dumps(tool_call["function"]["arguments"])
    return turn


def stock_prompt(stock: Any, template: str, messages: list[Any], tools: Any, day: datetime.datetime) -> str | None:
    """None if it refuses."""
    options = {"chat_template": template, "tools": tools, "add_generation_prompt": True, "tokenize": False}
    with mock.patch.object(chat_template_utils, "datetime", mock.Mock(now=lambda: day)):
        for spelling in messages, list(map(with_text_arguments, messages)):
            with suppress(Exception):  # a template is a program
                return str(stock.apply_chat_template(spelling, **options))
    return None


def compare(stock: Any, template: str, chat: ChatFormat, record: dict[str, Any], log: Path) -> str:
    log.write_text(json.dumps(record) + "\n", encoding="utf-8")
    messages = record["messages"]
    tools = record.get("tools")
    contexts = [messages[:position] for position, turn in enumerate(messages) if turn["role"] == "assistant"]
    try:
        conversations = [entry.conversation for entry in LogReader(chat=chat).entries([log])]
    except VocabxError:
        stock_prompts = [stock_prompt(stock, template, context, tools, datetime.datetime.now()) for context in contexts]
        return BOTH_REFUSE if None in stock_prompts else DIFFERENT
    if len(conversations) != len(contexts):
        return DIFFERENT
    verdict = SAME
    for conversation, context in zip(conversations, contexts, strict=True):
        wanted = stock_prompt(stock, template, context, tools, day_of(conversation.context[-1]))
        if chat.prompt(conversation.context).text == wanted:
            continue
        needed = ["Tally a part."] if tools else []
        needed += ["grommet" for turn in context if "tool_calls" in turn]
        if wanted is not None and all(text in wanted for text in needed):
            return DIFFERENT
        verdict = BEYOND
    # An answer that is a call must hold it.
    answers = (turn for turn in messages if turn["role"] == "assistant")
    said = ("grommet" if "tool_calls" in turn else turn["content"] for turn in answers)
    return verdict if all(text in found.answer for text, found in zip(said, conversations, strict=True)) else DIFFERENT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the templates, as .jinja files")
    paths = sorted(parser.parse_args().folder.glob("*.jinja"))
    if not paths:
        parser.error("the folder holds no .jinja file")
    stock = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), **SPECIAL_TOKENS)
    controls = list(SPECIAL_TOKENS.values())
    verdicts = Counter[str]()
    spoiled_verdicts = Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log.jsonl")
        for path in paths:
            template = path.read_text(encoding="utf-8")
            chat = ChatFormat(path.stem, template, SPECIAL_TOKENS, controls)
            for name, record in CHATS.items():
                verdict = compare(stock, template, chat, record, log)
                verdicts[verdict] += 1
                if verdict != SAME:
                    print(f"{path.stem}, {name}: {verdict}")
            spoiled = ChatFormat(path.stem, "." + template, SPECIAL_TOKENS, controls)
            spoiled_verdicts[compare(stock, template, spoiled, CHATS["plain"], log)] += 1
    print(f"{len(paths)} templates, {len(CHATS)} chats each: {dict(verdicts)}")
    print(f"Spoiled on purpose: {dict(spoiled_verdicts)}")
    sys.exit(1 if verdicts[DIFFERENT] or spoiled_verdicts[SAME] else 0)


if __name__ == "__main__":
    main()
