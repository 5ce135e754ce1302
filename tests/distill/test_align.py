"""The student's split of the teacher's ids, and the macros that it is made of."""

import random

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import samples
from vocabx.config.sections.protect import Protect
from vocabx.corpus.conversation import Conversation, Message, TeacherCompletion
from vocabx.corpus.privacy import Screen
from vocabx.corpus.protection import find_protection
from vocabx.distill.align import Match, Step, TokenAligner
from vocabx.distill.macros import Macro, select_macros
from vocabx.distill.runs import PIECE_SCHEMA, _marked_pieces, count_contexts, estimate_risk, runs_of
from vocabx.distill.vocabulary import macro_edit
from vocabx.distill.words import WordFinder
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import tokenizer_of
from vocabx.tokenizer.origins import base_pieces
from vocabx.vocabulary.words import Splitter

PIECES = [[0], [1], [2], [3], [1, 2], [1, 2, 3]]  # four plain tokens, and two macros


@pytest.fixture(scope="module")
def aligner(qwen):
    return TokenAligner(Base(str(qwen)), PIECES, whole_words=False)


def test_the_longest_match_over_sure_pieces_by_hand(aligner):
    ids = [0, 1, 2, 3, 1, 2, 3]
    both = [Match(1, 1), Match(4, 2), Match(5, 3)]
    steps = aligner.align(ids, sure=[True, False, True, True, True, True, False])
    assert steps == [Step(0, 0, [Match(0, 1)]), Step(1, 5, both), Step(4, 4, both), Step(6, 3, [Match(3, 1)])]
    assert aligner.pending(ids, steps) == [False, False, False, True]
    assert aligner.tokens_saved() == {4: 1, 5: 1}


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), min_size=1), st.integers(0, 99))
def test_any_split_spells_the_answer_and_hides_only_sure_pieces(aligner, answer, seed):
    ids, sure = zip(*answer, strict=True)
    steps = aligner.align(ids, sure, rng=random.Random(seed))
    assert aligner.without_macros([step.token for step in steps]) == list(ids)
    assert all(sure[position] for position in set(range(len(ids))) - {step.position for step in steps})


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_the_split_on_ids_is_the_one_that_the_tokenizer_file_gives_for_the_text(base, seed):
    """So a macro is never written inside a word."""
    rng = random.Random(seed)
    finder = WordFinder(base)
    texts = ["So " + samples.prose(rng, 6).replace("\n", "").replace("  ", "") for _ in range(4)]
    answers = [base.mid_text.encode(text, add_special_tokens=False).ids for text in texts]
    tokens = set()
    for ids in answers[:3]:
        words = finder.words(ids)
        first = rng.randrange(1, len(words) - 1)
        text = finder.text(ids)[words[first].start : words[first + 1].end]
        if not any(map(str.isdigit, text)):
            tokens.add(base.family.spelling(base.family.normalised(text)))
    edit = macro_edit(base, sorted(tokens - base.ids.keys()), {"opening": [], "digits_apart": False})
    tokenizer = tokenizer_of(base, edit, mid_text=True)
    aligner = TokenAligner(base, base_pieces(base, tokenizer))
    for text, ids in zip(texts, answers, strict=True):
        split = [step.token for step in aligner.align(ids, [True] * len(ids))]
        assert split == tokenizer.encode(text, add_special_tokens=False).ids


def chosen(answers, *, max_risk=0.05, cap=10, sources=None, copied=()):
    """Each piece is a word, and is given as its id, or with its probability, or with that and whether it is barred."""
    rows = []
    for number, answer in enumerate(answers):
        for piece in answer:
            piece, prob, barred = (*piece, False)[:3] if isinstance(piece, tuple) else (piece, 1.0, False)
            rows.append(
                (number, number if sources is None else number % sources, piece, prob, True, barred, piece in copied)
            )
    pieces = estimate_risk(count_contexts(pl.DataFrame(rows, PIECE_SCHEMA, orient="row")))
    return select_macros(runs_of(pieces, max_risk), cap=cap, min_sources=8, min_saving=0, is_allowed=bool)


def test_a_choice_stays_outside_a_macro_unless_the_teacher_hardly_ever_doubts_it():
    clear = [[1, 2, 3, 4]] * 20 + [[1, 2, 5, 6]] * 20
    assert {macro.pieces for macro in chosen(clear)} == {(1, 2, 3, 4), (1, 2, 5, 6)}
    assert {macro.pieces for macro in chosen(clear, copied={3, 5})} == {(1, 2), (3, 4), (5, 6)}
    doubted = clear + [[1, 2, (3, 0.5), 4]] * 7
    assert {macro.pieces for macro in chosen(doubted)} == {(1, 2), (3, 4), (5, 6)}


@pytest.mark.parametrize(("copies", "wanted"), [("values", "Midsummer House Thai"), (False, "")])
def test_no_macro_holds_a_name_that_prose_copies(qwen, copies, wanted):
    base = Base(str(qwen))
    request = Message("user", "name[Midsummer House], food[Thai], area[riverside]")
    conversation = Conversation((request,), "Midsummer House is by the riverside. It serves Thai food.")
    splitter = Splitter.of(base, find_protection([conversation], Protect(copies=copies)), Screen.of(Protect()))
    ids = base.tokenizer.encode(conversation.answer, add_special_tokens=False).ids
    marks = _marked_pieces(TeacherCompletion(conversation, ids, [1.0] * len(ids)), WordFinder(base), splitter)
    assert base.tokenizer.decode([piece for piece, _, _, barred, _ in marks if barred]) == wanted


def test_a_copied_word_joins_a_macro_only_where_the_two_pieces_before_it_predict_it():
    answers = [[1, 3, 4, 5, 6]] * 20 + [[2, 3, 4, 7, 8]] * 20
    assert {macro.pieces for macro in chosen(answers)} == {(1, 3, 4, 5, 6), (2, 3, 4, 7, 8)}
    assert {macro.pieces for macro in chosen(answers, copied={5, 6, 7, 8})} == {(1, 3, 4), (2, 3, 4), (5, 6), (7, 8)}


def test_a_piece_must_be_sure_at_its_very_place_and_not_barred():
    assert chosen([[1, 2, (3, 0.75), 4]] * 20) == [Macro((1, 2), 20), Macro((3, 4), 20)]
    assert chosen([[1, 2, (3, 1.0, True), 4]] * 20) == [Macro((1, 2), 20)]


def test_text_that_too_few_users_wrote_gets_no_macro_however_often_it_came():
    assert chosen([[1, 2, 3]] * 100, sources=7) == []
    assert chosen([[1, 2, 3]] * 100, sources=8) == [Macro((1, 2, 3), 8)]


def test_under_a_cap_the_macros_that_save_most_stay():
    answers = [[1, 2, 3, 4]] * 20 + [[5, 6]] * 50 + [[7, 8, 9]] * 20
    assert {macro.pieces for macro in chosen(answers, cap=2)} == {(1, 2, 3, 4), (5, 6)}
    assert chosen(answers, cap=0) == []


def test_a_students_own_token_is_followed_only_where_it_spells_the_answer(aligner):
    steps = aligner.align([1, 2, 3, 1, 2, 0], sure=[True] * 6, written={0: 4, 3: 5})
    assert [step.token for step in steps] == [4, 3, 4, 0]
