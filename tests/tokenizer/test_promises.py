"""The proof that every build runs must fail on a file that breaks a promise."""

from dataclasses import replace

import pytest
from tokenizers import decoders

from vocabx import VocabxError
from vocabx.corpus.conversation import Conversation, Message
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import Edit, splitting, tokenizer_of
from vocabx.tokenizer.promises import prove

CONVERSATIONS = [Conversation((Message("user", "the café is closed"),), "thank you")]


def prove_edit(base, pattern, entry):
    """Of an edit that adds `entry`, and isolates the matches of `pattern`."""
    edit = replace(
        Edit.of(base).with_entries([base.family.spelling(entry)]),
        pre_tokenizer=splitting(base, f"{pattern}|{base.family.word}"),
        ignore_merges=True,
        keeps_base_split=True,
    )
    prove(base, edit, tokenizer_of(base, edit), CONVERSATIONS)


@pytest.mark.parametrize(
    ("pattern", "entry", "message"),
    [(" ", "thank you", "change the base's split.*the café"), ("\nthank", "\nthank", "join a prompt.*thank you")],
)
def test_a_broken_promise_is_refused_with_its_text(qwen, pattern, entry, message):
    base = Base(str(qwen))
    prove_edit(base, "thank you", "thank you")
    with pytest.raises(VocabxError, match=message):
        prove_edit(base, pattern, entry)


def test_text_that_does_not_come_back_is_refused(qwen):
    base = Base(str(qwen))
    tokenizer = tokenizer_of(base, Edit.of(base))
    tokenizer.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Replace("é", "e")])
    with pytest.raises(VocabxError, match=r"not give text back.*café"):
        prove(base, Edit.of(base), tokenizer, CONVERSATIONS)
