"""The values of `select.method`, but for those that research adds.

The references ignore prices, protection and `select.min_records`, as published.
"""

from collections.abc import Callable

from vocabx.tokenizer.edit import Edit
from vocabx.vocabulary.selection import merges, search
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.references import fvt, inplace, ngrams

Method = Callable[[Problem], Edit]

REFERENCES: dict[str, Method] = {
    "fvt": fvt.retrained,
    "mwt": ngrams.multi_word,
    "inplace": inplace.within_words,
    "inplace-crossword": inplace.across_words,
    "adaptivocab": ngrams.adaptivocab,
}
METHODS: dict[str, Method] = {"vocabx": search.select, "merges": merges.select, **REFERENCES}
