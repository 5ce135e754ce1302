"""Find the tool calls in an answer, however the chat template spelled them."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

ARGUMENTS = ("arguments", "parameters")
AS_OBJECT = r'(?=\{\s*"name"\s*:)'  # Hermes, Qwen, Llama and Mistral
NAME_FIRST = r"(?:<｜tool▁sep｜>|\[TOOL_CALLS\]|to=functions\.)(?P<name>[\w.-]+)[^{]{0,80}(?=\{)"
AS_TAGS = r"<function=(?P<tagged>[^>]+)>(?P<parameters>(?:(?!<function=).)*?)</function>"
CALL = re.compile(f"{AS_OBJECT}|{NAME_FIRST}|{AS_TAGS}", re.DOTALL)
PARAMETER = re.compile(r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>", re.DOTALL)


class Call(NamedTuple):
    name: str
    arguments: Any


def calls_in(answer: str) -> list[Call]:
    decode = json.JSONDecoder().raw_decode
    calls = []
    position = 0
    while position < len(answer):
        found = CALL.search(answer, position)
        if not found:
            break
        position = max(found.end(), found.start() + 1)
        if found["tagged"]:
            calls.append(Call(found["tagged"], dict(PARAMETER.findall(found["parameters"]))))
            continue
        with suppress(ValueError, RecursionError):
            value, position = decode(answer, found.end())
            if found["name"]:
                calls.append(Call(found["name"], value))
                continue
            for key in ARGUMENTS:
                if value.keys() - {"id"} == {"name", key}:
                    calls.append(Call(str(value["name"]), value[key]))
    return calls
