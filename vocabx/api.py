"""What works without a project: building the vocabulary alone, and answering with a finished model."""

import os
from collections.abc import Iterator, Mapping, Sequence
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from vocabx.common.errors import VocabxError
from vocabx.common.files import Location, write_files
from vocabx.common.hub import ANSWER_TOKENIZER
from vocabx.config.layout import BYTE_RECORD
from vocabx.config.settings import make_params
from vocabx.corpus.conversation import Conversation, Message
from vocabx.model.weights import weights_folder
from vocabx.vocabulary.prediction import Outlook, Prediction

if TYPE_CHECKING:
    import polars as pl


BUDGETS = (250, 2000, 8000)
MAX_TOKENS = 1024


def build(
    corpus: Location,
    *,
    model: Location,
    out: Location,
    test: Location | None = None,
    settings: Mapping[str, object] | None = None,
    probe: Location | None = None,
) -> Prediction:
    """Build a tokenizer folder at `out` from the logs in `corpus`, and predict its saving on held-out records.

    `model` is a hub name or a folder. With `test`, all of `corpus` is for training. `settings` changes params by
    their dotted keys, as in `{"select.new_tokens": 500}`. `probe` is a project's data/probe, for the methods that
    need it. Bad input raises `VocabxError` and leaves `out` as it was.
    """
    target = Path(out).expanduser()
    _require_own_folder(target)
    # Imported late, so that `import vocabx` is quick.
    from vocabx.stages.main import select
    from vocabx.stages.scratch import counted

    with counted(corpus, model, test, settings or {}, probe) as project:
        prediction, layout = select.run(project), project.layout
        write_files([layout.vocabulary, layout.new_tokens, *layout.tokenizer.iterdir()], target)
        if not (layout.tokenizer / ANSWER_TOKENIZER).exists():
            (target / ANSWER_TOKENIZER).unlink(missing_ok=True)  # of an earlier build
    return prediction


def generate(
    prompt: str,
    *,
    model: Location,
    drafter: Location | None = None,
    system: str | None = None,
    plain: bool = False,
    max_tokens: int = MAX_TOKENS,
    temperature: float = 0.0,
    seed: int = 0,
) -> Iterator[str]:
    """The answer of `model`, a folder or a hub name, in pieces as it is written.

    Its `drafter` makes the same answer come sooner. With `plain`, `prompt` is text to continue, not a request. The
    last model stays loaded for the next call. A byte adapter's tokens are bytes. Bad input raises `VocabxError`.
    """
    for name, value, low, high in (
        ("max_tokens", max_tokens, 1, inf),
        ("temperature", temperature, 0, 100),
        ("seed", seed, 0, 2**32),
    ):
        if not low <= value <= high:
            raise VocabxError(f"{name} is {value}; give a number from {low} {'up' if high == inf else f'to {high}'}")
    if plain and system:
        raise VocabxError("plain text has no system prompt; leave out one of the two")
    try:
        (prompt + (system or "")).encode()
    except UnicodeEncodeError:
        raise VocabxError("the prompt is not valid UTF-8; convert it") from None
    turns = (*([Message("system", system)] if system else []), Message("user", prompt))
    conversation = Conversation((), prompt) if plain else Conversation(turns, "")
    if is_byte_adapter(folder := Path(model).expanduser()):
        if drafter is not None:
            raise VocabxError(f"{folder} is a byte adapter, which takes no drafter; leave that out")
        from vocabx.research.kazbyte import writer

        return writer.answer(folder.resolve(), conversation, max_tokens, temperature, seed)
    folder = weights_folder(os.fspath(model)).resolve()
    from vocabx.research.ubtree.answer import answer

    own = None if drafter is None else Path(drafter).expanduser().resolve()
    return answer(folder, own, conversation, max_tokens, temperature, seed)


def is_byte_adapter(folder: Path) -> bool:
    return (folder / BYTE_RECORD).is_file()


def comparison(
    corpus: Location,
    model: Location,
    test: Location | None,
    budgets: Sequence[int],
    settings: Mapping[str, object],
    probe: Location | None = None,
) -> tuple["pl.DataFrame", Outlook]:
    """Without `budgets`: the `select.new_tokens` of `settings` if it has one, or else `BUDGETS`."""
    if "select.method" in settings:
        raise VocabxError("compare runs every method; leave out select.method")
    given = [make_params(settings).select.new_tokens] if "select.new_tokens" in settings else []
    budgets = sorted({*budgets, *given} or BUDGETS)
    make_params({**settings, "select.new_tokens": budgets[-1]})
    from vocabx.operating.outlook import outlook
    from vocabx.stages.main.select import problem_of
    from vocabx.stages.scratch import counted
    from vocabx.vocabulary.selection.comparison import compare, with_gaps

    with counted(corpus, model, test, {**settings, "select.new_tokens": budgets[0]}, probe) as project:
        problem = problem_of(project)
        table = with_gaps(problem, compare(problem, budgets, project.params.serve.split))
        return table, outlook(project, problem, settings)


def _require_own_folder(target: Path) -> None:
    if target.exists() and not target.is_dir():
        raise VocabxError(f"{target} is a file; name a folder for the tokenizer")
    if (target / "tokenizer.json").exists() and not (target / "vocabulary.json").exists():
        raise VocabxError(f"{target} holds a tokenizer that `vocabx build` did not write; name another folder")
