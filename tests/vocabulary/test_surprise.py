"""Without a model, counts stand in for its bits."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vocabx
from tests import samples
from tests.corpus.test_protection import pieces
from vocabx.vocabulary.surprise import CONTEXT, MIN_CONTEXT_USES, odds_of

OPENING, CLOSING = "the river is", " and the window is closed"


@given(st.lists(st.integers(0, 2), min_size=1, max_size=200))
def test_a_word_is_weighed_after_its_longest_common_context(words):
    runs = Counter(tuple(words[n : n + size]) for size in range(1, CONTEXT + 2) for n in range(len(words) - size + 1))
    runs[()], wanted = len(words), []
    for place, word in enumerate(words):
        contexts = [tuple(words[start:place]) for start in range(max(0, place - CONTEXT), place)]
        context = next((own for own in contexts if runs[own] >= MIN_CONTEXT_USES), ())
        wanted.append(runs[context] / runs[(*context, word)])
    assert odds_of(np.array(words, np.int32)).tolist() == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("role", "weight", "tokens"), [("written", 0, 1), ("written", 30, 2), ("read", 0, 1), ("read", 30, 1)]
)
def test_a_choice_has_a_price_only_where_it_is_written(qwen, tmp_path, role, weight, tokens):
    texts = [OPENING + word + CLOSING for word in [" red", " slow"] * 40]
    pairs = ((f"{n}.", text) if role == "written" else (f"{n}:{text}", "yes") for n, text in enumerate(texts))
    log = samples.write_log(tmp_path / "log.jsonl", (samples.chat(*pair) for pair in pairs))
    vocabx.build(log, model=qwen, out=tmp_path / "out", settings={"estimate.risk_weight": weight})
    assert len(pieces(tmp_path / "out", texts[1] if role == "written" else f":{texts[1]}")) == tokens
