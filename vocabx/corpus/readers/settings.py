"""What a call was made with, besides its messages: a system prompt, tools, template options and a temperature."""

from collections.abc import Sequence
from typing import Any

from vocabx.corpus.readers.cells import number_of
from vocabx.corpus.readers.messages import read_content
from vocabx.corpus.readers.parts import Turn, are_parts
from vocabx.corpus.readers.source import Keys, Source, first_of, keys_of
from vocabx.corpus.readers.tools import is_definition

SYSTEM = ("system", "systemprompt", "systemmessage", "systeminstruction", "systeminstructions", "instructions")
# The objects in which clients and tracers keep a call's settings. A later one may stand within an earlier one.
SETTINGS = (
    *("modelparameters", "invocationparams", "optionalparams", "config", "extrabody", "toolconfig"),
    *("generationconfig", "inferenceconfig", "textgenerationconfig", "samplingparams"),
)
# These hold anything at all, so only what is unmistakable is taken from them.
NOTES = ("options", "parameters", "params", "metadata")
MAX_TEMPERATURE = 2  # no API takes more, so a larger number is the weather's


def layers_of(source: Source, outer: Sequence[Keys], names: Sequence[str] = SETTINGS) -> list[Keys]:
    """`outer`, and then the objects within them that have such names."""
    layers = list(outer)
    for name in names:
        layers += [source.keys_in(layer[name]) for layer in layers if name in layer]
    return layers


def system_prompt_in(source: Source, request: Keys, record: Keys, echo: Keys) -> Any:
    """Not in every layer, since a record's own `config` may well name some other system."""
    layers = layers_of(source, [request], ["config"])  # where Gemini's SDK has it
    layers += layers_of(source, [record, echo], ["modelparameters", "invocationparams"])
    return next(filter(None, (first_of(layer, *SYSTEM) for layer in layers)), None)


def read_system_prompt(source: Source, value: Any) -> list[Turn]:
    inner = source.perhaps_unpacked(value)
    parts = first_of(keys_of(inner), "parts", "content") if isinstance(inner, dict) else inner
    if are_parts(parts):
        value = parts
    elif isinstance(value, dict):
        value = first_of(keys_of(value), "content", "text")
    if not value or not isinstance(value, str | list):
        return []
    return read_content(source, value, "system", "the system prompt")


def tools_in(source: Source, layers: Sequence[Keys]) -> Any:
    for layer in layers:
        tools = first_of(layer, "tools", "functions")
        if source.perhaps_unpacked(tools):
            return tools
    for layer in layers_of(source, layers, NOTES):
        tools = source.perhaps_unpacked(layer.get("tools"))
        if isinstance(tools, list) and tools and all(map(is_definition, tools)):
            return tools
    return None


def template_options_in(source: Source, layers: Sequence[Keys]) -> str:
    """As JSON text, which is empty if there are none."""
    given = next(filter(None, (layer.get("chattemplatekwargs") for layer in layers)), None)
    options = source.unpacked(given, "chat_template_kwargs")
    if not options:
        return ""
    if not isinstance(options, dict):
        raise ValueError('"chat_template_kwargs" must be an object')
    return source.as_json(dict(sorted(source.take(options).items())), '"chat_template_kwargs"')


def temperature_in(source: Source, layers: Sequence[Keys]) -> float | None:
    for layer in layers_of(source, layers, NOTES):
        temperature = number_of(first_of(layer, "temperature", "lstemperature", "genai.request.temperature"))
        if temperature is not None and 0 <= temperature <= MAX_TEMPERATURE:
            return round(temperature, 4)  # a 32-bit 0.7 is logged as 0.699999988
    return None
