"""Without a model, counts stand in for its bits."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vocabx
from tests import samples
from vocabx.tokenizer.base import load_tokenizer
from vocabx.vocabulary.surprise import MAX_CONTEXT_WORDS, MIN_CONTEXT_COUNT, odds_of

OPENING = "the river is"
CLOSING = " and the window is closed"


@given(st.lists(st.integers(0, 2), min_size=1, max_size=200))
def test_a_word_is_weighed_after_its_longest_common_context(words):
    ngram_counts = Counter({(): len(words)})
    for length in range(1, MAX_CONTEXT_WORDS + 2):
        ngram_counts.update(tuple(words[start : start + length]) for start in range(len(words) - length + 1))
    expected = []
    for position, word in enumerate(words):
        longest_first = [
            tuple(words[start:position]) for start in range(max(0, position - MAX_CONTEXT_WORDS), position)
        ]
        context = next((ngram for ngram in longest_first if ngram_counts[ngram] >= MIN_CONTEXT_COUNT), ())
        expected.append(ngram_counts[context] / ngram_counts[(*context, word)])
    assert odds_of(np.array(words, np.int32)).tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("role", "weight", "num_tokens"), [("written", 0, 1), ("written", 30, 2), ("read", 0, 1), ("read", 30, 1)]
)
def test_a_choice_has_a_price_only_where_it_is_written(qwen, tmp_path, role, weight, num_tokens):
    texts = [OPENING + word + CLOSING for word in [" red", " slow"] * 40]
    if role == "written":
        records = [samples.chat(f"{number}.", text) for number, text in enumerate(texts)]
    else:
        texts = [f":{text}" for text in texts]
        records = [samples.chat(f"{number}{text}", "yes") for number, text in enumerate(texts)]
    log = samples.write_log(tmp_path / "log.jsonl", records)
    vocabx.build(log, model=qwen, out=tmp_path / "out", settings={"estimate.risk_weight": weight})
    assert len(load_tokenizer(tmp_path / "out").encode(texts[1], add_special_tokens=False)) == num_tokens
