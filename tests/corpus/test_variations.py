"""Requests that the logs lack."""

import pytest

from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.renaming import renamed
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
        {own.varied(kind, Conversation(CONTEXTS[0], ""), EARLIER) for _ in range(200)} for own in variers
    )
    assert (taught & measured, len(measured) > 10) == (set(), True)


def test_only_words_that_the_answer_copies_are_renamed_and_only_to_words_that_the_logs_lack():
    system, names = Message("system", "Name Oslo"), ["Oslo", "Lima", "Bern", "Riga", "Kyiv"]
    logs = [Conversation((system, Message("user", f"visit {name}, {name}s")), f"visit {name}") for name in names]
    logs.append(Conversation((system, Message("user", "visit nothing")), "no"))
    varied = list(renamed(logs, ["Accra", "lima", "Bern", "\\1", "and", "x"], 10))
    assert {own.context[0] for own in varied} == {system}
    assert sorted(own.context[1].content for own in varied) == sorted(f"visit Accra, {name}s" for name in names)
    assert (len(list(renamed(logs, ["Accra"], 2))), list(renamed(logs, names, 2))) == (2, [])
