"""Why an answer must not be learned from."""

import zlib
from typing import Any

from vocabx.corpus.conversation import Message
from vocabx.corpus.readers.source import Keys, first_of, plain_key

REJECTED, UNWEIGHTED, CUT_OFF, FAILED, EMPTY = "rejected", "weighted zero", "cut off", "failed", "empty"
NO_CALL, REDACTED, LOOPS = "not a model call", "redacted", "loops"

# Finish reasons and statuses, as `plain_key` spells them.
OUTCOMES = {
    **dict.fromkeys(("length", "maxtokens", "maxoutputtokens", "modelcontextwindowexceeded", "incomplete"), CUT_OFF),
    **dict.fromkeys(("error", "errored", "failed", "failure", "timeout", "abort", "aborted", "expired"), FAILED),
    **dict.fromkeys(("cancelled", "canceled", "contentfilter", "safety", "recitation", "blocklist", "spii"), FAILED),
    **dict.fromkeys(("prohibitedcontent", "malformedfunctioncall", "malformedresponse"), FAILED),
}
LANGFUSE_OTHERS = {"SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"}
# A long answer that packs this well says one thing over and over. Prose packs threefold, and dull JSON twentyfold.
LOOP_CHARACTERS, LOOP_PACKING = 2000, 40


def by_envelope(keys: Keys) -> str | None:
    """What a record, or a layer of a response, says of its call."""
    for key in ("finishreason", "stopreason", "donereason", "status", "level"):
        if isinstance(value := keys.get(key), str) and (outcome := OUTCOMES.get(plain_key(value))):
            return outcome
    code = str(first_of(keys, "statuscode", "status"))
    return FAILED if len(code) == len("400") and code.isdecimal() and code >= "400" else None


def by_record(keys: Keys) -> str | None:
    """A verdict on all of its turns."""
    if str(keys.get("type")) in LANGFUSE_OTHERS and "input" in keys:
        return NO_CALL
    if any(_is(keys.get(key), "false") for key in ("label", "accepted", "approved")) or _is(
        keys.get("rejected"), "true"
    ):
        return REJECTED
    return UNWEIGHTED if is_unweighted(keys) else None


def by_answer(answer: Message) -> str | None:
    if not (answer.content.strip() or answer.calls):
        return EMPTY
    if answer.content == "redacted-by-litellm":
        return REDACTED
    for text in answer.content, answer.reasoning, answer.calls:
        if len(text) >= LOOP_CHARACTERS and len(text) > LOOP_PACKING * len(zlib.compress(text.encode())):
            return LOOPS
    return None


def has_error(keys: Keys) -> bool:
    """Beside an answer, such a key may be what the request is about; without one, it says why."""
    return bool(first_of(keys, "error", "errorstr", "errormessage", "exception"))


def is_unweighted(keys: Keys) -> bool:
    return _is(keys.get("weight"), "0", "0.0") or any(_is(keys.get(key), "false") for key in ("train", "training"))


def _is(value: Any, *spellings: str) -> bool:
    return isinstance(value, str | int | float) and str(value).strip().lower() in spellings
