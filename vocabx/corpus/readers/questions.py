"""Read multiple-choice questions: in Belebele's form, in SIB-200's, with their own choices, or as labelled logs."""

from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from vocabx.common.errors import VocabxError
from vocabx.config.sections.corpus import Corpus
from vocabx.corpus.conversation import Message
from vocabx.corpus.readers.containers import Totals, rows_of
from vocabx.corpus.readers.records import read_record
from vocabx.corpus.readers.shapes import is_header
from vocabx.corpus.readers.source import Source, plain_key

MAX_CHOICES = 50
MAX_QUESTIONS = 100_000
BELEBELE = ("flores_passage", "question", *(f"mc_answer{n}" for n in range(1, 5)), "correct_answer_num")
SIB = ("text", "category")
WITH_CHOICES = ("question", "choices", "answer")


class Question(NamedTuple):
    context: tuple[Message, ...]
    choices: tuple[str, ...]  # none yet: the labels of the whole file
    answer: str


def read_questions(path: Path) -> list[Question]:
    if not path.is_file():
        raise VocabxError(f"evaluate.choices: there is no file {path}")
    questions = []
    for place, record in islice(rows_of(path, _is_header), MAX_QUESTIONS + 1):
        if isinstance(record, Totals):
            continue
        try:
            questions.append(_question(record))
        except ValueError as error:
            raise VocabxError(f"{path}, {place}: {error}") from None
    if not 0 < len(questions) <= MAX_QUESTIONS:
        raise VocabxError(f"{path} must hold from 1 to {MAX_QUESTIONS:,} questions")
    labels = tuple(sorted({question.answer for question in questions if not question.choices}))
    if labels and not 2 <= len(labels) <= MAX_CHOICES:
        raise VocabxError(
            f"{path} gives no choices, and its {len(labels):,} distinct answers are not a set of 2 to {MAX_CHOICES} "
            'labels; give each record a "question", a list of "choices" and an "answer"'
        )
    spellings = dict[str, str]()
    for label in labels:
        twin = spellings.setdefault(normalize("NFKC", label).casefold().rstrip("."), label)
        if twin != label:
            raise VocabxError(
                f"{path} has the labels {twin!a} and {label!a}, which differ only in letter case, Unicode form or a "
                "full stop; unify them"
            )
    topics = (Message("system", f"Classify the topic of the text as one of: {', '.join(labels)}."),)
    return [
        Question(topics + context[1:] if context[0] == Message("system", "") else context, choices or labels, answer)
        for context, choices, answer in questions
    ]


def _is_header(names: Collection[str]) -> bool:
    columns = set(map(plain_key, names))
    return any(columns.issuperset(map(plain_key, keys)) for keys in (BELEBELE, WITH_CHOICES)) or is_header(
        names, Corpus()
    )


def _question(record: Any) -> Question:
    if isinstance(record, ValueError):
        raise record
    source = Source(record)
    fields = source.keys
    if "florespassage" in fields:
        passage, question, *choices, number = _texts(source, BELEBELE)
        if number.removesuffix(".0") not in ("1", "2", "3", "4"):
            raise ValueError(f'"correct_answer_num" is {number!r}; give 1, 2, 3 or 4')
        return Question((Message("user", f"{passage}\n\n{question}"),), tuple(choices), choices[int(number[0]) - 1])
    if "choices" in fields:
        listed = source.unpacked(fields["choices"], "choices")
        if not isinstance(listed, list) or not 2 <= len(listed) <= MAX_CHOICES:
            raise ValueError(f'"choices" must be a list of 2 to {MAX_CHOICES} texts')
        question, answer = _texts(source, ("question", "answer"))
        offered = tuple(source.cell(choice, "a choice").strip() for choice in listed)
        if answer not in offered:
            raise ValueError(f'"answer" is {answer!r}, which is not among the choices; give the right one\'s text')
        return Question((Message("user", question),), offered, answer)
    if "category" in fields and "text" in fields:
        text, category = _texts(source, SIB)
        return Question((Message("system", ""), Message("user", text)), (), category)  # the labels go in later
    *context, last = read_record(source, Corpus(label="class")).turns or [Message("user", "")]
    if not context or last.role != "assistant" or not last.content.strip():
        raise ValueError("the record needs both a question and an answer")
    return Question(tuple(context), (), last.content.strip())


def _texts(source: Source, keys: Collection[str]) -> list[str]:
    texts = {key: source.cell(source.keys.get(plain_key(key), ""), f'"{key}"').strip() for key in keys}
    empty = [key for key, text in texts.items() if not text]
    if empty:
        raise ValueError(f'"{empty[0]}" is missing or empty')
    return list(texts.values())
