"""The proof that every build runs must fail on a file that breaks a promise."""

from dataclasses import replace

import pytest
from tokenizers import decoders

from vocabx import VocabxError
from vocabx.corpus.conversation import Conversation, Message
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import Edit, splitting, tokenizer_of
from vocabx.tokenizer.promises import prove

TEXT = [Conversation((Message("user", "the café is closed"),), "thank you")]


def cutting(base, pattern, *entries):
    edit = Edit.of(base).with_entries(map(base.family.spelling, entries))
    words = splitting(base, f"{pattern}|{base.family.word}")
    return replace(edit, pre_tokenizer=words, ignore_merges=True, keeps_cuts=True)


@pytest.mark.parametrize(
    ("change", "fault"),
    [([" ", "thank you"], "change the base's split.*the café"), (["\nthank", "\nthank"], "join a prompt.*thank you")],
)
def test_a_broken_promise_is_refused_with_its_text(qwen, change, fault):
    base = Base(str(qwen))
    prove(base, good := cutting(base, "thank you", "thank you"), tokenizer_of(base, good), TEXT)
    with pytest.raises(VocabxError, match=fault):
        prove(base, bad := cutting(base, *change), tokenizer_of(base, bad), TEXT)


def test_text_that_does_not_come_back_is_refused(qwen):
    tokenizer = tokenizer_of(base := Base(str(qwen)), Edit.of(base))
    tokenizer.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Replace("é", "e")])
    with pytest.raises(VocabxError, match=r"not give text back.*café"):
        prove(base, Edit.of(base), tokenizer, TEXT)
