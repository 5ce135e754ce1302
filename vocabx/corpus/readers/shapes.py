"""Know a record by its keys, and find its two sides. Every fault is a ValueError that names the cause."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from vocabx.config.sections.corpus import Corpus
from vocabx.corpus.fields import json_span
from vocabx.corpus.readers.envelopes import (
    CHATS,
    Request,
    Response,
    is_request,
    is_response,
    is_roleless_message,
    read_request,
    read_response,
    read_response_body,
)
from vocabx.corpus.readers.guard import path_of_chat, require_no_envelope
from vocabx.corpus.readers.markup import marked_up_turns
from vocabx.corpus.readers.messages import are_messages, is_message, read_chat, read_content
from vocabx.corpus.readers.parts import Turn, are_parts
from vocabx.corpus.readers.pointers import follow, is_column, starts_in
from vocabx.corpus.readers.source import Source, first_of, keys_of, plain_key
from vocabx.corpus.readers.traces import is_trace_header

ASKING = ("prompt", "request", "input", "question", "query", "requestbody", "body", "inputs")
ANSWERING = ("completion", "response", "output", "answer", "chosen", "responsebody", "outputs")
BODIES = ("request", "requestbody", "body")  # under which an object is that of a call
Form = tuple[str, ...]  # the keys that it is known by


class Sides(NamedTuple):
    request: Request
    response: Response | None  # none if the request's turns hold the answer, or if there is none


def is_header(names: Collection[str], options: Corpus) -> bool:
    if options.side_columns:
        return starts_in(options.side_columns[-1], names)
    keys = set(map(plain_key, names))
    return any(keys.issuperset(form) for form in _forms(options)) or "customid" in keys or is_trace_header(keys)


def form_of(source: Source, options: Corpus) -> Form:
    keys = source.keys
    columns = {plain_key(key) for key in source.record}  # an answer may be null
    present = [form for form in _forms(options) if form[0] in keys and columns.issuperset(form)]
    if not present:
        raise _unknown_form(source)
    # In a table the columns of other forms are there too, but empty.
    return min(present, key=lambda form: (not keys[form[0]], form in UNANSWERED_FORMS or not keys.get(form[-1])))


def has_null_request(source: Source) -> bool:
    columns = {plain_key(key) for key in source.record}
    if len(columns) == len(source.keys):
        return False
    present = [form for form in FORMS if columns.issuperset(form)]
    return any(len(form) > 1 for form in present) and not any(form[0] in source.keys for form in present)


def sides_of_form(source: Source, form: Form) -> Sides:
    return FORMS.get(form, _unanswered)(source, *(source.keys.get(key) for key in form))


def sides_of_columns(source: Source, options: Corpus) -> Sides:
    def pointed(pointer: str) -> Any:
        value = follow(source, pointer)
        if value is None and not is_column(pointer, source.record):
            raise ValueError(f'"{pointer}" is missing; check the name, which may be a path such as choices.0.text')
        return value

    answer = pointed(options.answer_column) if options.answer_column else None
    if options.messages_column:
        chat = source.unpacked(pointed(options.messages_column), options.messages_column)
        request = read_request(source, chat if isinstance(chat, dict) else {"messages": chat or []}, wrapped=True)
        return _answering(source, request, answer, is_call=True) if options.answer_column else Sides(request, None)
    if not options.prompt_column:
        return _plain(source, source.cell(answer, f'"{options.answer_column}"'))
    if not options.answer_column:
        return _unanswered(source, pointed(options.prompt_column))
    return pair(source, pointed(options.prompt_column), answer)


def pair(source: Source, asked: Any, answered: Any, *, is_call: bool = False) -> Sides:
    """Text that holds JSON is an envelope if something else says so too. Alone, it may be what a request is about."""
    inner_request = source.perhaps_unpacked(asked)
    inner_response = source.perhaps_unpacked(answered)
    request_keys = keys_of(inner_request).keys()
    is_body = any(asked is source.keys.get(key) for key in BODIES) and bool(request_keys & {*CHATS, *ASKING})
    # A lone message in text could be a structured answer. A vendor's whole response could not.
    is_lone_message = isinstance(answered, str) and (are_messages(inner_response) or is_message(inner_response))
    is_vendors = is_response(source, inner_response) and not is_lone_message
    both_wrapped = is_request(source, inner_request) and is_response(source, inner_response)
    is_call = is_call or is_body or is_vendors or both_wrapped or "chosen" in source.keys
    has_prompt = bool(request_keys & {"prompt", "input", "body", "contents", "prompts"})
    if is_call and (has_prompt or is_request(source, inner_request)) and not source.is_verbatim("user"):
        request = read_request(source, inner_request, wrapped=True)
    else:
        request = read_request(source, "" if asked is None else asked)
    return _answering(source, request, answered, is_call=is_call)


def _answering(source: Source, request: Request, answered: Any, *, is_call: bool) -> Sides:
    inner = source.perhaps_unpacked(answered)
    is_error = bool(request.keys) and "message" in keys_of(keys_of(inner).get("error"))
    if not is_call or source.is_verbatim("assistant"):
        response = read_response(source, answered, wrapped=bool(request.keys))
    elif is_error or is_roleless_message(answered):
        response = read_response_body(source, inner)
    else:
        is_wrapped = is_response(source, inner) or (are_parts(inner) and "type" in keys_of(inner[0]))
        response = read_response(source, inner if is_wrapped else answered, wrapped=bool(request.keys))
    # Some sets of preferences give each answer as the whole chat.
    last_asked = [turn.texts for turn in request.turns if turn.role == "user"][-1:]
    if any(turn.role == "user" and turn.texts in last_asked for turn in response.turns):
        return Sides(request._replace(turns=response.turns), None)
    return Sides(request, response)


def _pair_with_notes(source: Source, asked: Any, answered: Any) -> Sides:
    """An instruction or a context beside a plain prompt is part of it."""
    sides = pair(source, asked, answered)
    first = sides.request.turns[0]
    if isinstance(asked, str) and first.texts == [asked] and not sides.request.keys:
        before = _notes(source, ["instruction"], asked)
        after = _notes(source, ["context", "input"], asked)
        first.texts = ["\n\n".join((*before, asked, *after))]
    return sides


def _chat(source: Source, _messages: Any) -> Sides:
    """LiteLLM logs the response beside the messages, and LLaMA-Factory the chosen answer."""
    keys = source.keys
    chat = {key: keys[key] for key in CHATS if key in keys}
    if "calltype" in keys and isinstance(source.perhaps_unpacked(chat.get("messages")), str):
        chat = {"prompt": chat["messages"]}
    request = read_request(source, chat, wrapped=True)._replace(keys={})
    merged = {key: source.perhaps_unpacked(keys[key]) for key in ("choices", "candidates") if key in keys}
    answer = merged if is_response(source, merged) else first_of(keys, *ANSWERING)
    last = request.turns[-1]
    if is_response(source, source.perhaps_unpacked(answer)):
        return _answering(source, request, answer, is_call=True)
    if last.role != "assistant":
        is_answered = any(plain_key(key) in ANSWERING for key in source.record)
        is_empty = answer in (None, {}, []) or ("calltype" in keys and answer == "{}")
        return Sides(request, read_response(source, None if is_empty else answer) if is_answered else None)
    # After an assistant's turn, bare text could be any note. It is the answer if it finishes that turn's JSON.
    begun = "".join(last.texts)
    finishes = isinstance(answer, str) and not json_span(begun) and json_span(begun + answer)
    return Sides(request, read_response(source, answer) if finishes else None)


def _notes(source: Source, keys: Sequence[str], said: str = "") -> list[str]:
    """The texts under `keys`, each one or a list of them, that are not `said` already."""
    values = (source.keys.get(key) for key in keys)
    texts = (text for value in values for text in (value if isinstance(value, list) else [value]))
    return [source.text(text, f'"{keys[0]}"') for text in texts if isinstance(text, str) and text not in said]


def _alpaca(source: Source, _instruction: Any, output: Any) -> Sides:
    history = source.unpacked(source.keys.get("history") or [], "history")
    if not isinstance(history, list) or not all(isinstance(said, list) and len(said) == 2 for said in history):
        raise ValueError('"history" must be a list of [request, answer] pairs')
    turns = []
    for asked, answered in history:
        turns.append(Turn("user", [source.cell(asked, '"history"')]))
        turns.append(Turn("assistant", [source.cell(answered, '"history"')]))
    texts = [source.cell(source.keys.get(key, ""), f'"{key}"') for key in ("instruction", "input")]
    texts += _notes(source, ["context", "question", "query"])
    turns.append(Turn("user", ["\n\n".join(filter(None, texts))]))
    return Sides(Request(turns), read_response(source, output))


def _completion(source: Source, prompt: Any, choices: Any) -> Sides:
    response = {"choices": source.perhaps_unpacked(choices), "object": source.keys.get("object")}
    if not is_response(source, response):
        raise _unknown_form(source)
    return Sides(read_request(source, prompt), read_response_body(source, response))


def _plain(source: Source, text: Any) -> Sides:
    if isinstance(text, list):
        return Sides(Request(read_content(source, text, "assistant", '"text"')), None)
    turns = marked_up_turns(source.text(text, '"text"'))
    if not turns:
        require_no_envelope(source, text, "assistant")
    return Sides(Request(turns or [Turn("assistant", [text])]), None)


def _preference(source: Source, chosen: Any, _rejected: Any) -> Sides:
    return Sides(Request(read_chat(source, chosen).turns), None)


def _unanswered(source: Source, asked: Any) -> Sides:
    return Sides(read_request(source, asked), None)


def _unknown_form(source: Source) -> ValueError:
    chat_path = path_of_chat(source, source.record)
    if chat_path:
        remedy = f"for the chat in it, set corpus.messages_column to {chat_path}"
    else:
        remedy = "for other names set corpus.prompt_column and corpus.answer_column"
    return ValueError(
        f"the record's keys ({', '.join(list(source.record)[:10])}) are not those of a known form (such as messages, "
        f"prompt and completion, request and response, instruction and output, or text); {remedy}"
    )


# The first that fits a record is its form.
FORMS: dict[Form, Callable[..., Sides]] = {
    **{(key,): _chat for key in CHATS[:2]},
    ("instruction", "output"): _alpaca,
    **{(asking, answering): _pair_with_notes for asking in ASKING[:2] for answering in ANSWERING},
    **{("instruction", answering): _alpaca for answering in ANSWERING},
    **{(asking, answering): _pair_with_notes for asking in ASKING[2:] for answering in ANSWERING},
    ("user", "assistant"): _pair_with_notes,
    ("prompt", "choices"): _completion,
    ("text",): _plain,
    **{(key,): _chat for key in CHATS[2:]},
    ("chosen", "rejected"): _preference,
}
UNANSWERED_FORMS = [(asking,) for asking in ASKING]


def _forms(options: Corpus) -> list[Form]:
    return [*FORMS, *(UNANSWERED_FORMS if options.unanswered else ())]
