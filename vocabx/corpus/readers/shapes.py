"""Know a record by its keys, and take out its turns. Every fault is a ValueError that names the cause."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from vocabx.config.sections.corpus import Corpus
from vocabx.corpus.conversation import PREFILL, RAW, Message
from vocabx.corpus.fields import json_span
from vocabx.corpus.readers import exclusions
from vocabx.corpus.readers.exchanges import (
    CHATS,
    Request,
    Response,
    is_request,
    is_response,
    read_request,
    read_response,
)
from vocabx.corpus.readers.markup import is_marked_up, marked_up_turns
from vocabx.corpus.readers.source import Keys, Source, first_of, keys_of, plain_key
from vocabx.corpus.readers.turns import Turn, are_parts, are_turns, read_content, read_tools, read_turns

SYSTEM = ("system", "systemprompt", "systemmessage", "systeminstruction", "systeminstructions", "instructions")
ASKING = ("prompt", "request", "input", "question", "query", "requestbody", "body")
ANSWERING = ("completion", "response", "output", "answer", "chosen", "responsebody")
BODIES = ("request", "requestbody", "body")  # under which an object is that of a call
UNKNOWN = (
    "are not those of a known form (such as messages, prompt and completion, request and response, instruction and "
    "output, or text); for other names set corpus.prompt_column and corpus.answer_column"
)
Sides = tuple[Request, Response | None]


class Reading(NamedTuple):
    form: str
    turns: list[Message]  # the last is the logged answer, unless the request has none
    faults: dict[int, str]  # why a turn is not to be learned from, by its place
    refusal: str | None = None  # why none is


def is_header(names: Collection[str], options: Corpus) -> bool:
    keys = set(map(plain_key, names))
    if named := options.answer_column or options.prompt_column:
        return plain_key(named) in keys or plain_key(named.partition(".")[0]) in keys
    return any(keys.issuperset(form) for form in _forms(options)) or "customid" in keys


def read_record(source: Source, options: Corpus) -> Reading:
    return _bare_chat(source, options) or _any_record(source, options)


def _bare_chat(source: Source, options: Corpus) -> Reading | None:
    """The commonest record has roles and contents and nothing else. This just reads it sooner."""
    if options.answer_column or options.prompt_column or options.system_column or list(source.record) != ["messages"]:
        return None
    turns = source.record["messages"]
    if type(turns) is list and turns and all(map(_is_bare, turns)):
        messages = [Message(own["role"], source.text(own["content"], "a message")) for own in source.take(turns)]
        return Reading("messages", messages, {})
    return None


def _is_bare(turn: Any) -> bool:
    has_text = type(turn) is dict and type(turn.get("content")) is str
    return has_text and turn.keys() == {"role", "content"} and turn["role"] in ("system", "user", "assistant")


def _any_record(source: Source, options: Corpus) -> Reading:
    named = {plain_key(name) for name in (options.prompt_column, options.answer_column) if name}
    keys = {key: value for key, value in source.keys.items() if key not in named} if named else source.keys
    fault, refusal = exclusions.by_envelope(keys), exclusions.by_record(keys)
    try:
        form, (request, response) = _sides(source, options)
    except ValueError:
        if fault or refusal or exclusions.has_error(keys):
            return Reading("", [], {}, refusal or fault or exclusions.FAILED)
        raise
    turns = [*_system(source, request, options), *request.turns]
    if response:
        turns = _answered(source, turns, response, request.keys)
    messages = [turn.message(source) for turn in turns]
    if len(messages) == 1 and messages[0].role == "assistant":  # plain text, whose label is no verdict
        return Reading(form, messages, {0: fault} if fault else {})
    messages[0] = messages[0]._replace(tools=_tools(source, request.keys), options=_options(source, request.keys))
    faults = {place: exclusions.UNWEIGHTED for place, turn in enumerate(turns) if turn.unweighted}
    if exclusions.has_error(keys) and (messages[-1].role != "assistant" or not any(messages[-1][1:3])):
        fault = exclusions.FAILED
    if fault := fault or (response and response.fault):
        messages += [Message("assistant", "")] * (messages[-1].role != "assistant")
        faults[len(messages) - 1] = fault
    return Reading(form, messages, faults, refusal)


def user_of(source: Source, options: Corpus) -> str | None:
    if options.user_column is None:
        return None
    user = source.take(source.column(options.user_column))
    if not isinstance(user, str | int | float) or not str(user).strip():
        raise ValueError(f"{options.user_column} is empty; with corpus.user_column every record needs its user")
    return str(user).strip()


def with_turns_unpacked(row: dict[str, Any], options: Corpus) -> dict[str, Any]:
    """A table has no other way to hold a request's turns than as JSON text. Elsewhere such text is just text."""
    asking, source = {*ASKING, plain_key(options.prompt_column or "prompt")}, Source(row)
    cells = {key: source.perhaps_unpacked(cell) for key, cell in row.items() if plain_key(key) in asking}
    return row | {key: cell for key, cell in cells.items() if is_request(cell)}


def _sides(source: Source, options: Corpus) -> tuple[str, Sides]:
    if options.answer_column or options.prompt_column:
        return "named columns", _from_columns(source, options)
    keys, named = source.keys, {plain_key(key) for key in source.record}  # an answer may be null
    present = [form for form in _forms(options) if form[0] in keys and named.issuperset(form)]
    if not present:
        raise ValueError(f"the record's keys ({', '.join(list(source.record)[:10])}) {UNKNOWN}")
    # In a table the columns of other forms are there too, but empty.
    form = min(present, key=lambda own: (not keys[own[0]], own in UNANSWERED_FORMS or not keys.get(own[-1])))
    return " and ".join(form), FORMS.get(form, _unanswered)(source, *(keys.get(key) for key in form))


def _from_columns(source: Source, options: Corpus) -> Sides:
    values = [name and source.column(name) for name in (options.prompt_column, options.answer_column)]
    for name, value in zip((options.prompt_column, options.answer_column), values, strict=True):
        if name and value is None and plain_key(name) not in map(plain_key, source.record):
            raise ValueError(f'"{name}" is missing; check the name, which may be a path such as choices.0.text')
    if not options.answer_column:
        return _unanswered(source, values[0])
    if not options.prompt_column:
        return _plain(source, source.cell(values[1], f'"{options.answer_column}"'))
    return _pair(source, values[0], values[1], extras=False)


def _chat(source: Source, _messages: Any) -> Sides:
    """LiteLLM logs the response beside the messages."""
    keys = source.keys
    chat = {key: keys[key] for key in CHATS if key in keys}
    if "calltype" in keys and isinstance(text := source.perhaps_unpacked(chat.get("messages")), str):
        chat = {"prompt": text}
    request = read_request(source, chat, wrapped=True)._replace(keys={})
    merged = {key: source.perhaps_unpacked(keys[key]) for key in ("choices", "candidates") if key in keys}
    answer = merged if is_response(merged) else first_of(keys, *ANSWERING)
    if is_response(wrapped := source.perhaps_unpacked(answer)):
        return request, read_response(source, wrapped)
    if (last := request.turns[-1]).role != "assistant":
        answered = any(plain_key(key) in ANSWERING for key in source.record)
        return request, read_response(source, answer or None) if answered else None
    # After an assistant's turn, bare text could be any note. It is the answer if it finishes that turn's JSON.
    begun = "".join(last.texts)
    finishes = isinstance(answer, str) and not json_span(begun) and json_span(begun + answer)
    return request, read_response(source, answer) if finishes else None


def _pair(source: Source, asked: Any, answered: Any, *, extras: bool = True) -> Sides:
    """Text that holds JSON is an envelope if something else says so too. Alone, it may be what a request is about."""
    inner_request, inner_response = source.perhaps_unpacked(asked), source.perhaps_unpacked(answered)
    keys = keys_of(inner_request)
    is_body = any(asked is source.keys.get(key) for key in BODIES) and bool(keys.keys() & {*CHATS, *ASKING})
    called = is_body or source.keys.get("type") == "GENERATION" or "chosen" in source.keys
    # A lone message could be a structured answer. A vendor's whole response could not.
    is_message = isinstance(answered, str) and (are_turns(inner_response) or are_turns([inner_response]))
    if is_response(inner_response) and (called or is_request(inner_request) or not is_message):
        answered, called = inner_response, True
    wrapped = called and (is_request(inner_request) or bool(keys.keys() & {"prompt", "input", "body"}))
    request = read_request(source, inner_request if wrapped else "" if asked is None else asked, wrapped=wrapped)
    if extras and isinstance(asked, str) and not wrapped:
        before, after = (_notes(source, own, asked) for own in (["instruction"], ["context", "input"]))
        request.turns[0].texts = ["\n\n".join((*before, asked, *after))]
    is_error = is_body and "message" in keys_of(keys_of(inner_response).get("error"))
    response = read_response(source, inner_response if is_error else answered, wrapped=bool(request.keys))
    # Some sets of preferences give each answer as the whole chat.
    asks_again = any(turn.role == "user" and turn.texts == request.turns[-1].texts for turn in response.turns)
    return (request._replace(turns=response.turns), None) if asks_again else (request, response)


def _notes(source: Source, keys: Sequence[str], said: str = "") -> list[str]:
    """The texts under `keys`, each one or a list of them, that are not `said` already."""
    values = (source.keys.get(key) for key in keys)
    texts = (text for value in values for text in (value if isinstance(value, list) else [value]))
    return [source.text(text, f'"{keys[0]}"') for text in texts if isinstance(text, str) and text not in said]


def _alpaca(source: Source, _instruction: Any, output: Any) -> Sides:
    history = source.unpacked(source.keys.get("history") or [], "history")
    if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        raise ValueError('"history" must be a list of [request, answer] pairs')
    parts = [source.cell(source.keys.get(key, ""), f'"{key}"') for key in ("instruction", "input")]
    parts += _notes(source, ["context", "question", "query"])
    said = (side for pair in history for side in zip(("user", "assistant"), pair, strict=True))
    turns = [Turn(role, [source.cell(text, '"history"')]) for role, text in said]
    return Request([*turns, Turn("user", ["\n\n".join(filter(None, parts))])]), read_response(source, output)


def _completion(source: Source, prompt: Any, choices: Any) -> Sides:
    if not is_response(response := {"choices": source.perhaps_unpacked(choices), "object": source.keys.get("object")}):
        raise ValueError(f"the record's keys (prompt, choices) {UNKNOWN}")
    return read_request(source, prompt), read_response(source, response)


def _plain(source: Source, text: Any) -> Sides:
    if isinstance(text, list):
        return Request(read_content(source, text, "assistant", '"text"')), None
    return Request(marked_up_turns(source.text(text, '"text"')) or [Turn("assistant", [text])]), None


def _unanswered(source: Source, asked: Any) -> Sides:
    return read_request(source, asked), None


FORMS: dict[tuple[str, ...], Callable[..., Sides]] = {
    **{(key,): _chat for key in CHATS[:2]},
    ("instruction", "output"): _alpaca,
    **{(asking, answering): _pair for asking in ASKING[:2] for answering in ANSWERING},
    **{("instruction", answering): _alpaca for answering in ANSWERING},
    **{(asking, answering): _pair for asking in ASKING[2:] for answering in ANSWERING},
    ("user", "assistant"): _pair,
    ("prompt", "choices"): _completion,
    ("text",): _plain,
    **{(key,): _chat for key in CHATS[2:]},
    ("chosen", "rejected"): lambda source, chosen, _: (Request(read_turns(source, chosen)), None),
}
UNANSWERED_FORMS = [(asking,) for asking in ASKING]


def _forms(options: Corpus) -> list[tuple[str, ...]]:
    return [*FORMS, *(UNANSWERED_FORMS if options.unanswered else ())]


def _system(source: Source, request: Request, options: Corpus) -> list[Turn]:
    if [turn.role for turn in request.turns] == ["assistant"] or request.turns[0].role == "system":
        return []
    config = keys_of(request.keys.get("config"))  # where Gemini's SDK has it
    places = (first_of(keys, *SYSTEM) for keys in (request.keys, config, source.keys))
    system = source.column(options.system_column) if options.system_column else next(filter(None, places), None)
    inner = source.perhaps_unpacked(system)
    system = inner if are_parts(inner) else parts if are_parts(parts := keys_of(inner).get("parts")) else system
    return (
        read_content(source, system, "system", "the system prompt") if system and isinstance(system, str | list) else []
    )


def _answered(source: Source, asked: list[Turn], response: Response, keys: Keys) -> list[Turn]:
    last, answer = asked[-1], response.turns[-1]
    if thought := source.keys.get("reasoningcontent"):
        answer.thoughts = [source.text(thought, "the reasoning")]
    if len(asked) == 1 and last.role == "user" and (response.completes or is_marked_up("".join(last.texts[:1]))):
        last.role = RAW
    elif last.role == "assistant" and (last.texts, last.calls) == (answer.texts, answer.calls):
        asked.pop()  # the answer, logged twice
    elif last.role == "assistant" and not last.calls and len(asked) > 1:
        closed = {**source.keys, **keys}
        last.role = last.role if closed.get("addgenerationprompt") is True else PREFILL
        begun, rest = "".join(last.texts), "".join(answer.texts)
        if last.role == PREFILL and not json_span(begun + rest):  # some servers send the prefill back
            answer.texts = [rest.removeprefix(begun)]
    return asked + response.turns


def _layers(source: Source, request: Keys) -> list[Keys]:
    """Where a call's settings may stand."""
    layers = [request, source.keys]
    for key in ("modelparameters", "config", "extrabody"):
        layers += [keys_of(source.perhaps_unpacked(layer[key])) for layer in layers if key in layer]
    return layers


def _tools(source: Source, request: Keys) -> str:
    offered = (first_of(layer, "tools", "functions") for layer in _layers(source, request))
    return read_tools(source, next(filter(None, offered), None))


def _options(source: Source, request: Keys) -> str:
    given = next(filter(None, (layer.get("chattemplatekwargs") for layer in _layers(source, request))), None)
    if given and not isinstance(given := source.unpacked(given, "chat_template_kwargs"), dict):
        raise ValueError('"chat_template_kwargs" must be an object')
    return source.as_json(dict(sorted(source.take(given).items())), '"chat_template_kwargs"') if given else ""
