"""A Modelfile for Ollama, which runs no Jinja: the model's chat template is probed, and written anew as Go's."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from tokenizers import Tokenizer

from vocabx.common.errors import VocabxError
from vocabx.corpus.conversation import Conversation, Message
from vocabx.serving.gguf.tokens import adds_start_token, joins_unmerged, takes_text
from vocabx.tokenizer.codec import Codec

# Ollama runs these on an engine of its own, whose tokenizers are not llama.cpp's.
SENTENCEPIECE_TYPES = ("gemma3_text",)
WHOLE_WORD_TYPES = ("qwen3", "qwen3_moe", "qwen3_5_text", "lfm2")
BUILT_IN_TEMPLATE_TYPES = ("gemma4_text",)
MARKER = re.compile("\U000f0001(\\d)\U000f0001")
# Go's templates have no function for it. `len (slice . 1)` is their way to subtract one.
TRIM = (
    '{{ define "trim" }}{{ if . }}{{ $last := len (slice . 1) }}'
    '{{ if eq (slice . 0 1) " " "\\n" "\\t" "\\r" }}{{ template "trim" (slice . 1) }}'
    '{{ else if eq (slice . $last) " " "\\n" "\\t" "\\r" }}{{ template "trim" (slice . 0 $last) }}'
    "{{ else }}{{ . }}{{ end }}{{ end }}{{ end }}"
)


class Unsuited(VocabxError):
    """Ollama would not give the model's own answers, for this reason."""


class Turns(NamedTuple):
    """What a chat template writes around the messages."""

    before_system: str | None  # None if it takes no system message
    after_system: str
    before_first_request: str  # without a system message
    before_answer: str
    before_later_request: str
    closing: str
    trimmed_roles: list[str]


def modelfile(file_name: str, codec: Codec, model_type: str, temperature: float, logged: Sequence[Conversation]) -> str:
    """`logged` are some requests like those that the model will get. Raises Unsuited."""
    contexts = [conversation.context for conversation in logged if conversation.context]
    if not takes_text(codec):
        raise Unsuited("it takes no token ids")
    if model_type in BUILT_IN_TEMPLATE_TYPES:
        raise Unsuited("it sets the Modelfile's template aside for one of its own, which turns thinking on")
    if not all(message._replace(options="").is_plain for context in contexts for message in context):
        raise Unsuited("the requests hold more than roles and texts, such as tools, which it renders in its own way")
    options = {context[0].options for context in contexts} or {""}
    if len(options) > 1:
        raise Unsuited("the requests set the chat template's options in several ways, and it takes none")
    _require_same_tokens(codec, model_type, contexts)
    # Its OpenAI endpoint sets a temperature of 1 for a client that sends none, but leaves top_k alone.
    parameters = {"temperature": temperature, "top_k": 0 if temperature else 1, "top_p": 1, "min_p": 0}
    parameters["repeat_penalty"] = 1
    lines = [f'FROM "./{file_name}"', f'TEMPLATE """{_go_template(_probe(codec, options.pop()))}"""']
    lines += [f"PARAMETER {name} {value:g}" for name, value in parameters.items()]
    return "\n".join(lines) + "\n"


def _require_same_tokens(codec: Codec, model_type: str, contexts: Sequence[Sequence[Message]]) -> None:
    fault = Unsuited("its tokenizer would read new tokens in a prompt, where the model was taught to read their pieces")
    if model_type in SENTENCEPIECE_TYPES and joins_unmerged(json.loads(codec.reader.to_str())):
        raise fault
    if model_type in WHOLE_WORD_TYPES:
        # It takes a word that has an entry whole, whether or not merges lead there.
        as_ollama = Tokenizer.from_str(codec.reader.to_str())
        as_ollama.model.ignore_merges = True
        as_ollama.encode_special_tokens = True
        texts = [message.content for context in contexts for message in context]
        if any(as_ollama.encode(text).ids != codec.reader.encode(text).ids for text in texts):
            raise fault


def _probe(codec: Codec, options: str) -> Turns:
    def around(*roles: str, padding: str = "") -> list[str]:
        """The text before each message, and after the last."""
        messages = [Message(role, f"{padding}\U000f0001{index}\U000f0001{padding}") for index, role in enumerate(roles)]
        messages[0] = messages[0]._replace(options=options)
        text = codec.chat.render(messages, generate=True)
        if adds_start_token(codec):  # Ollama adds it too
            text = text.removeprefix(codec.reader.id_to_token(codec.start_id))
        parts = MARKER.split(text)
        if parts[1::2] != [str(index) for index in range(len(roles))]:
            raise Unsuited("its templates cannot move or drop messages as this model's does")
        return parts[::2]

    try:
        with_system = around("system", "user")
    except Unsuited:
        raise
    except VocabxError:  # the template takes no system message
        with_system = []
    before_first_request, closing = around("user")
    _, before_answer, before_later_request, _ = around("user", "assistant", "user")
    roles = [*(["system"] if with_system else []), "user", "assistant", "user", "assistant", "user"]
    texts = around(*roles)
    if texts[-5:] != [before_answer, before_later_request] * 2 + [closing]:
        raise Unsuited("this model's chat template writes a turn differently by where it stands")
    # A role is trimmed if the blanks after its message are lost.
    padded = around(*roles, padding="\t")
    trimmed = {role for role, after in zip(roles, padded[1:], strict=True) if not after.startswith("\t")}
    return Turns(
        before_system=with_system[0] if with_system else None,
        after_system=with_system[1] if with_system else "",
        before_first_request=before_first_request,
        before_answer=before_answer,
        before_later_request=before_later_request,
        closing=closing,
        trimmed_roles=sorted(trimmed),
    )


def _go_template(turns: Turns) -> str:
    before_system = turns.before_first_request if turns.before_system is None else turns.before_system
    after_system = "\n\n" if turns.before_system is None else turns.after_system
    content = "{{ .Content }}"
    if turns.trimmed_roles:
        roles = " ".join(map(json.dumps, turns.trimmed_roles))
        content = "{{ if eq .Role " + roles + ' }}{{ template "trim" .Content }}{{ else }}{{ .Content }}{{ end }}'
    parts = [
        TRIM if turns.trimmed_roles else "",
        '{{ $previous := "" }}{{ range .Messages }}',
        '{{ if and (eq $previous "") (eq .Role "system") }}' + _literal(before_system),
        '{{ else if eq $previous "" }}' + _literal(turns.before_first_request),
        '{{ else if eq $previous "system" }}' + _literal(after_system),
        '{{ else if eq .Role "assistant" }}' + _literal(turns.before_answer),
        "{{ else }}" + _literal(turns.before_later_request) + "{{ end }}",
        content,
        "{{ $previous = .Role }}{{ end }}",
        _literal(turns.closing),
    ]
    return "".join(parts)


def _literal(text: str) -> str:
    """As a Go string, in which no brace or quote of the text can end the template."""
    return "{{ " + json.dumps(text, ensure_ascii=False) + " }}"
