"""Why an answer must not be learned from."""

import re
import zlib
from typing import Any

from vocabx.corpus.conversation import Message
from vocabx.corpus.readers.cells import flag_of, number_of
from vocabx.corpus.readers.source import Keys, first_of, keys_of, plain_key

REJECTED = "rejected"
UNWEIGHTED = "weighted zero"
CUT_OFF = "cut off"
FAILED = "failed"
EMPTY = "empty"
NO_CALL = "not a model call"
REDACTED = "redacted"
SHORTENED = "shortened in the log"
NO_REQUEST = "request not logged"
LOOPS = "loops"
TOTALS = "a last row of totals"

OUTCOME_KEYS = ("finishreason", "stopreason", "donereason", "completionreason", "status", "statuscode", "level")
# Finish reasons and statuses, as `plain_key` spells them.
OUTCOMES = {
    **dict.fromkeys(("length", "maxtokens", "maxoutputtokens", "modelcontextwindowexceeded", "incomplete"), CUT_OFF),
    **dict.fromkeys(("error", "errored", "failed", "failure", "timeout", "abort", "aborted", "expired"), FAILED),
    **dict.fromkeys(("cancelled", "canceled", "contentfilter", "safety", "recitation", "blocklist", "spii"), FAILED),
    **dict.fromkeys(("prohibitedcontent", "malformedfunctioncall", "malformedresponse", "contentfiltered"), FAILED),
    **dict.fromkeys(("guardrailintervened", "malformedtooluse", "malformedmodeloutput"), FAILED),
}
HTTP_ERRORS = range(400, 1000)
# These stand wherever a gateway took text out, in a request too.
GATEWAY_MARKS = {
    "litellm_truncated": SHORTENED,
    "truncated by litellm": SHORTENED,
    "<truncated due to size exceeding limit>": SHORTENED,  # Langfuse
    "redacted-by-litellm": REDACTED,
    "__REDACTED__": REDACTED,  # OpenInference
}
# At the end of an answer. In a request, the model may well have seen such a mark, as in a tool's long output.
TRUNCATION_MARK = re.compile(
    r"(?i)(?:\.\.\.|…)\s*truncated\Z|[\[(<][\w ,.]{0,30}\btruncated\b[^\n]{0,60}[\])>]\.{0,3}\Z"
)
TRUNCATION_MARK_CHARACTERS = 120
# A long answer that packs this well says one thing over and over. Prose packs threefold, and dull JSON twentyfold.
LOOP_CHARACTERS = 2000
LOOP_PACKING = 40


def by_outcome(keys: Keys) -> str | None:
    """What a record, a layer of a response, or a message says of how its call ended."""
    for layer in keys, keys_of(keys.get("responsemetadata")), keys_of(keys.get("generationinfo")):
        for value in (layer[key] for key in OUTCOME_KEYS if key in layer):
            reason = plain_key(str(value).rpartition(".")[2])  # an SDK's enum prints as FinishReason.MAX_TOKENS
            if reason in OUTCOMES:
                return OUTCOMES[reason]
    if any(flag_of(keys.get(key)) for key in ("truncated", "istruncated", "responsetruncated", "outputtruncated")):
        return SHORTENED
    return FAILED if number_of(first_of(keys, "statuscode", "httpstatus", "status")) in HTTP_ERRORS else None


def by_response(keys: Keys) -> str | None:
    is_blocked = "blockreason" in keys_of(keys.get("promptfeedback"))
    return by_outcome(keys) or (FAILED if is_blocked or has_error(keys) else None)


def by_message(keys: Keys) -> str | None:
    return UNWEIGHTED if _is_unweighted(keys) else by_outcome(keys)


def by_record(keys: Keys) -> str | None:
    """A verdict on all of its turns."""
    is_refused = any(flag_of(keys.get(key)) is False for key in ("accepted", "approved", "ktotag"))
    is_rejected = "chosen" not in keys and flag_of(keys.get("rejected"))  # beside `chosen`, it is the worse answer
    if is_refused or is_rejected or _is_false(keys.get("label")):
        return REJECTED
    return UNWEIGHTED if _is_unweighted(keys) else None


def by_label(keys: Keys, meaning: str | None) -> str | None:
    """A `label` such as 0 or no may reject the answer, or be the class that the answer names."""
    label = keys.get("label")
    if meaning == "class" or flag_of(label) is not False or _is_false(label):
        return None
    if meaning is None:
        raise ValueError(
            f'"label" is {label}, which may reject the answer or name a class; set corpus.label to verdict or to class'
        )
    return REJECTED


def by_gateway(text: str) -> str | None:
    return next((reason for mark, reason in GATEWAY_MARKS.items() if mark in text), None)


def by_answer(answer: Message) -> str | None:
    if not (answer.content.strip() or answer.calls):
        return EMPTY
    if TRUNCATION_MARK.search(answer.content.rstrip()[-TRUNCATION_MARK_CHARACTERS:]):
        return SHORTENED
    for text in answer.content, answer.reasoning, answer.calls:
        if len(text) >= LOOP_CHARACTERS and len(text) > LOOP_PACKING * len(zlib.compress(text.encode())):
            return LOOPS
    return None


def has_error(keys: Keys) -> bool:
    """Beside an answer, such a key may be what the request is about; without one, it says why."""
    error = first_of(keys, "error", "errorstr", "errormessage", "errorcode", "exception")
    return bool(error) and flag_of(error) is not False


def _is_unweighted(keys: Keys) -> bool:
    weighs_nothing = any(number_of(keys.get(key)) == 0 for key in ("weight", "lossweight"))
    return weighs_nothing or any(flag_of(keys.get(key)) is False for key in ("train", "training"))


def _is_false(value: Any) -> bool:
    return str(value).strip().lower() == "false"
