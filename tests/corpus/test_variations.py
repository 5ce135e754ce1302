"""Requests that the logs lack."""

import pytest

from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.variations import KINDS, Varier

EARLIER = Conversation((Message("user", "before"),), "then")
CONTEXTS = [
    (Message("system", "Do the one task", tools="[1]"), Message("user", "now")),
    (Message("user", "now", tools="[1]"),),
]


@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("kind", KINDS[:3])
def test_a_variation_keeps_the_request_its_answer_and_its_tools(context, kind):
    varied = Varier(held_out=False).varied(kind, Conversation(context, "logged"), EARLIER)
    assert (varied.context[-1][:2], varied.answer) == (("user", "now"), "logged")
    assert [turn.tools for turn in varied.context] == ["[1]", *[""] * (len(varied.context) - 1)]
    if kind == "after_a_turn":
        assert [turn.content for turn in varied.context[-3:]] == ["before", "then", "now"]
    else:
        assert (varied.context[0].role, varied.context[0].content in ("", "Do the one task")) == ("system", False)


@pytest.mark.parametrize("kind", ["reworded", "dated", "general"])
def test_what_is_measured_was_never_taught(kind):
    variers = Varier(held_out=False), Varier(held_out=True)
    taught, measured = (
        {varier.varied(kind, Conversation(CONTEXTS[0], ""), EARLIER) for _ in range(200)} for varier in variers
    )
    assert (taught & measured, len(measured) > 10) == (set(), True)
