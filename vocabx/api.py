"""What works without a project: building the vocabulary alone, and answering with a finished model.

Much is imported late, so that `import vocabx` is quick, and so that research is loaded only for those who ask for it.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from vocabx.common.errors import VocabxError
from vocabx.common.files import Location, write_files
from vocabx.common.hub import ANSWER_TOKENIZER
from vocabx.config.layout import BYTE_RECORD
from vocabx.corpus.conversation import Conversation, Message
from vocabx.model.weights import weights_folder
from vocabx.vocabulary.prediction import Outlook, Prediction

if TYPE_CHECKING:
    import polars as pl

    from vocabx.vocabulary.selection.methods import Method


BUDGETS = (250, 2000, 8000)
MAX_TOKENS = 1024
MAX_TEMPERATURE = 100
MAX_SEED = 2**32


class Comparison(NamedTuple):
    table: "pl.DataFrame"  # a row for each method and budget, for a model that learns from labels
    outlook: Outlook  # for a project as `vocabx init` would make it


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
    _require_replaceable(target)
    from vocabx.stages.main import select
    from vocabx.stages.scratch import counted

    with counted(corpus, model, test, settings or {}, probe) as project:
        prediction = select.run(project, methods=_selection_methods(probe))
        layout = project.layout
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
    _check_sampling(max_tokens, temperature, seed)
    conversation = _conversation(prompt, system, plain)
    folder = Path(model).expanduser()
    if is_byte_adapter(folder):
        if drafter is not None:
            raise VocabxError(f"{folder} is a byte adapter, which takes no drafter; leave that out")
        from vocabx.research.kazbyte import writer

        return writer.answer(folder.resolve(), conversation, max_tokens, temperature, seed)

    weights = weights_folder(os.fspath(model)).resolve()
    if drafter is not None:
        from vocabx.research.ubtree.answer import answer

        return answer(weights, Path(drafter).expanduser().resolve(), conversation, max_tokens, temperature, seed)

    from vocabx.serving import streaming

    return streaming.answer(weights, conversation, max_tokens, temperature, seed)


def is_byte_adapter(folder: Path) -> bool:
    return (folder / BYTE_RECORD).is_file()


def comparison(
    corpus: Location,
    model: Location,
    test: Location | None,
    budgets: Sequence[int],
    settings: Mapping[str, object],
    probe: Location | None = None,
) -> Comparison:
    """Without `budgets`: the `select.new_tokens` of `settings` if it has one, or else `BUDGETS`."""
    from vocabx.config.settings import make_params

    if "select.method" in settings:
        raise VocabxError("compare runs every method; leave out select.method")
    if "select.new_tokens" in settings:
        budgets = [*budgets, make_params(settings).select.new_tokens]
    budgets = sorted(set(budgets or BUDGETS))
    make_params({**settings, "select.new_tokens": budgets[-1]})  # refuses too large a budget before any work
    from vocabx.operating.outlook import outlook
    from vocabx.stages.main.select import problem_of
    from vocabx.stages.scratch import counted
    from vocabx.vocabulary.selection.comparison import compare, with_gaps

    with counted(corpus, model, test, {**settings, "select.new_tokens": budgets[0]}, probe) as project:
        problem = problem_of(project)
        table = compare(problem, budgets, project.params.serve.split, methods=_selection_methods(probe))
        return Comparison(with_gaps(problem, table), outlook(project, problem, settings))


def _selection_methods(probe: Location | None) -> Mapping[str, "Method"]:
    if probe is None:
        from vocabx.vocabulary.selection.methods import METHODS

        return METHODS
    from vocabx.research.fragmend.selection import all_methods

    return all_methods(Path(probe).expanduser())


def _check_sampling(max_tokens: int, temperature: float, seed: int) -> None:
    # Each is written so that NaN fails it.
    if not max_tokens >= 1:
        raise VocabxError(f"max_tokens is {max_tokens}; give a number from 1 up")
    if not 0 <= temperature <= MAX_TEMPERATURE:
        raise VocabxError(f"temperature is {temperature}; give a number from 0 to {MAX_TEMPERATURE}")
    if not 0 <= seed <= MAX_SEED:
        raise VocabxError(f"seed is {seed}; give a number from 0 to {MAX_SEED}")


def _conversation(prompt: str, system: str | None, plain: bool) -> Conversation:
    if plain and system:
        raise VocabxError("plain text has no system prompt; leave out one of the two")
    try:
        (prompt + (system or "")).encode()
    except UnicodeEncodeError:
        raise VocabxError("the prompt is not valid UTF-8; convert it") from None
    if plain:
        return Conversation((), prompt)
    system_turns = [Message("system", system)] if system else []
    return Conversation((*system_turns, Message("user", prompt)), "")


def _require_replaceable(target: Path) -> None:
    if target.exists() and not target.is_dir():
        raise VocabxError(f"{target} is a file; name a folder for the tokenizer")
    if (target / "tokenizer.json").exists() and not (target / "vocabulary.json").exists():
        raise VocabxError(f"{target} holds a tokenizer that `vocabx build` did not write; name another folder")
