"""From one record to its messages, and what it says of them. Every fault is a ValueError that names the cause."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from vocabx.config.sections.corpus import Corpus
from vocabx.corpus.conversation import PREFILL, RAW, Message
from vocabx.corpus.fields import json_span
from vocabx.corpus.readers import exclusions, settings, shapes
from vocabx.corpus.readers.envelopes import Request, Response
from vocabx.corpus.readers.markup import is_marked_up
from vocabx.corpus.readers.parts import Turn
from vocabx.corpus.readers.pointers import follow, is_column
from vocabx.corpus.readers.source import Keys, Source, first_of, plain_key
from vocabx.corpus.readers.tools import read_definitions
from vocabx.corpus.readers.traces import Call, call_in
from vocabx.corpus.readers.users import user_of


class Reading(NamedTuple):
    form: str
    turns: list[Message]  # the last is the logged answer, unless the request has none
    faults: dict[int, str]  # why a turn is not to be learned from, by its position
    refusal: str | None = None  # why none is
    user: str | None = None
    temperature: float | None = None


def left_out(reason: str) -> Reading:
    return Reading("", [], {}, reason)


def read_record(source: Source, options: Corpus) -> Reading:
    reading = _bare_chat(source, options) or _any_record(source, options)
    # Once a gateway has taken text out, the answers that follow were given to another prompt than the logged one.
    for position, turn in enumerate(reading.turns):
        reason = exclusions.by_gateway(turn.content + turn.calls + turn.tools + turn.reasoning)
        if reason:
            later = dict.fromkeys(range(position, len(reading.turns) + 1), reason)
            return reading._replace(faults=later | reading.faults)
    return reading


def _bare_chat(source: Source, options: Corpus) -> Reading | None:
    """The commonest record has roles and contents and nothing else. This just reads it sooner."""
    has_pointers = options.side_columns or options.system_column or options.tools_column or options.user_column
    if has_pointers or list(source.record) != ["messages"]:
        return None
    turns = source.record["messages"]
    if type(turns) is not list or not turns or not all(map(_is_bare, turns)):
        return None
    messages = [Message(turn["role"], source.text(turn["content"], "a message")) for turn in source.take(turns)]
    return Reading("messages", messages, {})


def _is_bare(turn: Any) -> bool:
    has_text = type(turn) is dict and type(turn.get("content")) is str
    return has_text and turn.keys() == {"role", "content"} and turn["role"] in ("system", "user", "assistant")


def _any_record(source: Source, options: Corpus) -> Reading:
    call = call_in(source)
    if call and call.left_out and not _is_pointed_at(source, call, options):
        return left_out(call.left_out)
    side_keys = set(map(plain_key, options.side_columns))
    keys = {key: value for key, value in source.keys.items() if key not in side_keys}
    keys |= call.keys if call else {}
    fault = exclusions.by_outcome(keys)
    refusal = exclusions.by_record(keys)
    failure = exclusions.FAILED if exclusions.has_error(keys) else None
    if _lacks_request(source, call, options):
        return left_out(fault or failure or exclusions.NO_REQUEST)
    try:
        form, sides = _sides(source, call, options)
    except ValueError:
        # What is not to be learned from may well be broken too.
        reason = refusal or fault or failure or exclusions.by_gateway(json.dumps(source.record, default=str))
        if reason:
            return left_out(reason)
        raise
    if form == "user and assistant":
        del keys["user"]
    reading = _assembled(source, sides, keys, options)._replace(form=form)
    messages = reading.turns
    if len(messages) == 1 and messages[0].role == "assistant":  # plain text, whose label is no verdict
        return reading._replace(faults={0: fault} if fault else {})
    last = messages[-1]
    if failure and not (last.role == "assistant" and (last.content or last.calls)):
        fault = failure
    fault = fault or (sides.response.fault if sides.response else None)
    if fault:
        if last.role != "assistant":
            messages.append(Message("assistant", ""))
        reading.faults[len(messages) - 1] = fault
    return reading._replace(refusal=refusal or reading.refusal or exclusions.by_label(keys, options.label))


def _is_pointed_at(source: Source, call: Call, options: Corpus) -> bool:
    """A user may find a call in any span. But all of Langfuse's have an input and an output, so that tells nothing."""
    if not options.side_columns or call.form == "Langfuse":
        return False
    return all(follow(source, column) for column in options.side_columns)


def _lacks_request(source: Source, call: Call | None, options: Corpus) -> bool:
    """Whether it is null. An empty text is a request."""
    column = options.prompt_column or options.messages_column
    if column:
        return is_column(column, source.record) and follow(source, column) is None
    if options.side_columns:
        return False
    return not source.perhaps_unpacked(call.request) if call else shapes.has_null_request(source)


def _sides(source: Source, call: Call | None, options: Corpus) -> tuple[str, shapes.Sides]:
    if options.side_columns:
        return "named columns", shapes.sides_of_columns(source, options)
    if call:
        return call.form, shapes.pair(source, call.request, call.response, is_call=True)
    form = shapes.form_of(source, options)
    return " and ".join(form), shapes.sides_of_form(source, form)


def _assembled(source: Source, sides: shapes.Sides, record_keys: Keys, options: Corpus) -> Reading:
    request, response = sides
    echo = response.echo if response else {}
    layers = settings.layers_of(source, [request.keys, record_keys, echo])
    turns = [*_system_turns(source, request, record_keys, echo, options), *request.turns]
    if response:
        turns = _answered(source, turns, response, layers)
    messages = [turn.message(source) for turn in turns]
    if len(messages) > 1 or messages[0].role != "assistant":
        tools = follow(source, options.tools_column) if options.tools_column else settings.tools_in(source, layers)
        messages[0] = messages[0]._replace(
            tools=read_definitions(source, tools or list(request.definitions)),
            options=settings.template_options_in(source, layers),
        )
    # The vendor's server held the earlier turns.
    is_continued = any(first_of(layer, "previousresponseid", "cachedcontent") for layer in layers)
    return Reading(
        "",
        messages,
        {position: turn.fault for position, turn in enumerate(turns) if turn.fault},
        refusal=exclusions.NO_REQUEST if is_continued else None,
        user=user_of(source, layers, options),
        temperature=settings.temperature_in(source, layers),
    )


def _system_turns(source: Source, request: Request, record: Keys, echo: Keys, options: Corpus) -> list[Turn]:
    first = request.turns[0]
    if len(request.turns) == 1 and first.role == "assistant":
        return []
    if first.role != "system":
        if options.system_column:
            return settings.read_system_prompt(source, follow(source, options.system_column))
        return settings.read_system_prompt(source, settings.system_prompt_in(source, request.keys, record, echo))
    # OpenAI's Responses API puts its instructions before any system message.
    turns = settings.read_system_prompt(source, request.keys.get("instructions") or echo.get("instructions"))
    return [turn for turn in turns if "".join(turn.texts) not in "".join(first.texts)]


def _answered(source: Source, asked: list[Turn], response: Response, layers: Sequence[Keys]) -> list[Turn]:
    last = asked[-1]
    opens_new_turn = any(layer.get("addgenerationprompt") is True for layer in layers)
    answer = response.turns[-1]
    if source.keys.get("reasoningcontent"):
        answer.thoughts = [source.text(source.keys["reasoningcontent"], "the reasoning")]
    if len(asked) == 1 and last.role == "user" and (response.completes or is_marked_up("".join(last.texts[:1]))):
        last.role = RAW
    elif last.role == "assistant" and _says_the_same(last, answer):
        answer.fault = answer.fault or last.fault
        asked.pop()  # the answer, logged twice
    elif last.role == "assistant" and not last.calls and len(asked) > 1 and not opens_new_turn:
        last.role = PREFILL
        begun = "".join(last.texts)
        rest = "".join(answer.texts)
        if not json_span(begun + rest):  # some servers send the prefill back
            answer.texts = [rest.removeprefix(begun)]
    return asked + response.turns


def _says_the_same(first: Turn, second: Turn) -> bool:
    same_calls = [call.spelled for call in first.calls] == [call.spelled for call in second.calls]
    return same_calls and "".join(first.texts) == "".join(second.texts)
