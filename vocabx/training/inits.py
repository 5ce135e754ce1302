"""The values of `resize.init`: ways to start the rows of new tokens."""

from collections.abc import Callable

from vocabx.model.rows import focus, mixtures, rebuilt
from vocabx.model.rows.start import Rows, Start
from vocabx.training import distill

INITS: dict[str, Callable[[Start], Rows]] = {
    "random": mixtures.random,
    "mean": mixtures.mean,
    "weighted": mixtures.weighted,
    "focus": focus.focus,
    "distill": distill.distill,
    "tokens2words": rebuilt.tokens2words,
    "fragmend": rebuilt.fragmend,
}
