"""The params that say what no new token may hold."""

from typing import Annotated, Any, Literal

import regex
from pydantic import AfterValidator, BeforeValidator, Field

from vocabx.config.sections.base import Section, param


def _fields(value: Any) -> Any:
    if value in ("auto", "scores") or (isinstance(value, list) and all(isinstance(field, str) for field in value)):
        return value
    raise ValueError("give scores, auto, or a list of fields such as [intent], or [] for none")


def _pattern(pattern: str) -> str:
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"it is not a regular expression ({error})") from None
    return pattern


Fields = Annotated[Literal["scores", "auto"] | list[str], BeforeValidator(_fields)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Stop = Annotated[str, Field(min_length=1)]


class Protect(Section):
    decisions: Fields = param("scores", "fields that keep their own tokens: a list or, for labels only, scores or auto")
    copies: Literal["values"] | bool = param("values", "copied values keep their split; true: so does quoted prose")
    numbers: Literal["auto"] | bool = param("auto", "numbers keep the base's digits; auto: if either above is on")
    system: Literal["auto"] | bool = param("auto", "the system prompt keeps the base's split; auto: if distilling")
    stops: list[Stop] = param([], "your clients' stop strings, past which no new token may run")
    personal: bool = param(True, "no new token holds part of an e-mail address, a long number or a credential")
    patterns: list[Pattern] = param([], "nor of a match of these; `vocabx run` moves them to patterns_file")
    patterns_file: str | None = param(None, "a file of such regular expressions, one a line, that git never gets")
