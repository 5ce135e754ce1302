"""The values of `resize.init`: ways to start the rows of new tokens."""

from collections.abc import Callable

from vocabx.model.rows import distilling, focus, mixing, rebuilt
from vocabx.model.rows.start import Rows, Start

INITS: dict[str, Callable[[Start], Rows]] = {
    "random": mixing.random,
    "mean": mixing.mean,
    "weighted": mixing.weighted,
    "focus": focus.focus,
    "distill": distilling.distill,
    "tokens2words": rebuilt.tokens2words,
    "fragmend": rebuilt.fragmend,
}
