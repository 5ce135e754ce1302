"""What is taught of JSON keys."""

import pytest

from vocabx.corpus.conversation import Conversation
from vocabx.corpus.taught import Answer
from vocabx.training.keys import with_known_keys

PIECES = ['{"', "city", '":', ' "', "Paris", '"}', "c", "ountry", "amb", '": "', '"', "}", "Sure", *map(str, range(20))]


def answer(*steps):
    """Each step is the piece that was written, or that and a rival with a third of its chance."""
    pairs = [step if isinstance(step, tuple) else (step, "amb") for step in steps]
    likeliest = [PIECES.index(piece) for pair in pairs for piece in pair]
    return Answer(
        Conversation((), "".join(own for own, _ in pairs)), likeliest[::2], likeliest, [0.6, 0.2] * len(pairs)
    )


def taught(answers):
    return with_known_keys(answers, lambda token: PIECES[token].encode())


USUAL = [answer('{"', *key, '":', ' "', "Paris", '"}') for key in (["city"], ["c", "ountry"])] * 10


@pytest.mark.parametrize(("rival", "chance"), [("Paris", 0), ("c", 0.25)])
def test_a_key_can_only_become_another_known_key(rival, chance):
    *_, own = taught([*USUAL, answer('{"', ("city", rival), ('":', '": "'), ' "', ("Paris", "city"), '"}')])
    assert own.chances == pytest.approx([0.6, 0.2, 1 - chance, chance, 0.75, 0.25, *[0.6, 0.2] * 3])


def test_an_answer_that_loses_its_json_is_left_out_and_prose_stays():
    prose = answer("Sure", ' "', "city", '":')
    assert taught([*USUAL, answer('{"', "Paris", '"}'), prose])[len(USUAL) :] == [prose]


def test_keys_that_are_data_are_taught_as_they_are():
    answers = [answer('{"', str(number), '":', ' "', "Paris", '"}') for number in range(20)]
    assert taught(answers) == answers
