"""A user's own score or judge: `function(request, answer, reference)`, which gives 0 to 100, or true or false."""

import inspect
import numbers
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from vocabx.common.errors import VocabxError
from vocabx.common.files import digest_of


def find_function(name: str) -> Callable[..., Any]:
    """In the project's folder, or else among the installed packages."""
    project_folder = str(Path.cwd())
    if project_folder not in sys.path:
        sys.path.insert(0, project_folder)
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:  # importing runs the user's code
        raise VocabxError(f"serve.metric: {name} cannot be loaded ({type(error).__name__}: {error})") from None
    if not callable(function):
        raise VocabxError(f"serve.metric: {name} is not a function")
    return function


def source_digest(name: str) -> str:
    """Of the file that defines it, if there is one."""
    file = getattr(inspect.getmodule(find_function(name)), "__file__", None)
    return digest_of([Path(file)] if file else [])


def own_score(name: str, request: str, answer: str, reference: str) -> float:
    function = find_function(name)
    try:
        score = function(request, answer, reference)
    except Exception as error:
        raise VocabxError(f"serve.metric: {name} failed on {answer[:60]!r} ({type(error).__name__}: {error})") from None
    score = score.item() if hasattr(score, "item") else score  # from NumPy
    if not isinstance(score, numbers.Real) or not 0 <= float(score) <= 100:
        raise VocabxError(f"serve.metric: {name} gave {score!r}; it must give a number from 0 to 100, or true or false")
    return 100.0 * score if isinstance(score, bool) else float(score)
