"""Find the stretches of the teacher's answers that a macro may span.

A macro makes one position choose what the teacher chose over several. So each later piece must pass two tests:

- **Sure:** the teacher gave it over 0.8 at that very place.
- **Safe:** the answer so far predicts it, without the request. Or it is a choice, but one that the teacher hardly ever
  doubts after that text.

A word of the request is safe only if the two pieces before it predict it, as within a name. Otherwise a macro such as
` near Café` turns copying, which the model can do, into a choice that it must learn for each value.

The risk of a choice is the teacher's mean doubt there, and 0 where there is no choice.

The mine, count and estimate stages each add columns to a table with a row for each piece.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

import polars as pl
import regex

from vocabx.corpus.chat import Span
from vocabx.corpus.conversation import TeacherCompletion
from vocabx.corpus.fields import values_of
from vocabx.corpus.taught import TeacherDataset, completions_in
from vocabx.distill.align import SURE_PROBABILITY, Ids
from vocabx.distill.words import WordFinder
from vocabx.tokenizer.base import Base
from vocabx.vocabulary.words import Splitter

PIECES_FILE = "pieces.parquet"
MAX_PIECES = 2_000_000  # the first answers are a fair sample, and hold every macro that is common enough to pay
MAX_CONTEXT = 8  # pieces
COPY_CONTEXT = 2  # pieces
MIN_CONTEXT_USES = 12
PREDICTABLE_SHARE = 0.9
PLAIN_WORD = regex.compile(r"[\p{L}\p{N}]+")
PIECE_SCHEMA = pl.Schema(
    {
        "answer": pl.Int32,
        "source": pl.Int32,
        "piece": pl.Int32,
        "prob": pl.Float32,
        "starts_word": pl.Boolean,
        "barred": pl.Boolean,
        "copied": pl.Boolean,
    }
)

Phrase = tuple[Ids, ...]  # the pieces of each of its words


def mine_pieces(base: Base, dataset: TeacherDataset, splitter: Splitter) -> pl.DataFrame:
    """A piece is `barred` if its word is private, protected, a copied name or an added token, or may end a stop."""
    finder = WordFinder(base)
    tables = []
    answers = 0
    for file in dataset.files("train"):
        shard = pl.read_parquet(file)
        rows = []
        for source, completion in zip(shard["source_id"], completions_in(shard), strict=True):
            rows += [(answers, source, *marks) for marks in _marked_pieces(completion, finder, splitter)]
            answers += 1
        tables.append(pl.DataFrame(rows, PIECE_SCHEMA, orient="row"))
        if sum(map(len, tables)) >= MAX_PIECES:
            break
    return pl.concat(tables)


def _marked_pieces(
    completion: TeacherCompletion, finder: WordFinder, splitter: Splitter
) -> Iterator[tuple[int, float, bool, bool, bool]]:
    text = finder.text(completion.ids)
    answer = finder.text(completion.ids[:-1]) if completion.ids[-1] in finder.added_ids else text
    protected = splitter.protection.spans(splitter.chat.prompt(completion.conversation.context), answer)
    spans = [*splitter.screen.spans(answer), *protected.copied]
    spans += [(decision.start, decision.end) for decision in protected.decisions]
    said = " ".join(turn.content for turn in completion.conversation.context if turn.role != "system")
    has_fields = any(value.path for value in values_of(answer))  # which have a protection of their own
    if splitter.protection.copies and not has_fields:
        spans += _copied_names(answer, said)
    request_words = set(PLAIN_WORD.findall(said.casefold()))
    for word in finder.words(completion.ids):
        copied = not request_words.isdisjoint(PLAIN_WORD.findall(text[word.start : word.end].casefold()))
        barred = (
            completion.ids[word.first_piece] in finder.added_ids
            or any(start < word.end and word.start < end for start, end in spans)
            or splitter.may_end_a_stop(splitter.family.normalised(text[word.start : word.end]))
        )
        for position in range(word.first_piece, word.end_piece):
            yield completion.ids[position], completion.probs[position], position == word.first_piece, barred, copied


def _copied_names(answer: str, request: str) -> list[Span]:
    """A macro `Midsummer House` would be written for any unseen name that begins with its first piece."""
    names = {word for word in PLAIN_WORD.findall(request) if word.istitle()}
    return [found.span() for found in PLAIN_WORD.finditer(answer) if found[0] in names]


def count_contexts(pieces: pl.DataFrame) -> pl.DataFrame:
    """For each piece, after its longest context that is common enough: its `share`, and the teacher's mean `doubt`.

    `near_share` is its share after the last few pieces alone.
    """
    unknown = pl.lit(None, pl.Float64)
    table = pieces.with_columns(context=pl.lit(0, pl.UInt64), share=unknown, doubt=unknown)
    for length in range(1, MAX_CONTEXT + 1):
        earlier = pl.when(pl.col("answer").shift(length) == pl.col("answer")).then(pl.col("piece").shift(length))
        table = table.with_columns(context=pl.struct("context", earlier=earlier.fill_null(-1)).hash())
        uses = pl.len().over("context")
        common = pl.when(uses >= MIN_CONTEXT_USES)
        table = table.with_columns(
            share=common.then(pl.len().over("context", "piece") / uses).otherwise("share"),
            doubt=common.then(1 - pl.col("prob").cast(pl.Float64).mean().over("context")).otherwise("doubt"),
        )
        if length == COPY_CONTEXT:
            table = table.with_columns(near_share="share")
    return table.drop("context")


def estimate_risk(pieces: pl.DataFrame) -> pl.DataFrame:
    """The `risk` of hiding each piece in a macro. It is 1 if it is unsure, copied, or in a rare context."""
    share = pl.when("copied").then(pl.min_horizontal("share", "near_share")).otherwise("share")
    risk_if_sure = pl.when(share >= PREDICTABLE_SHARE).then(0.0).when(~pl.col("copied")).then("doubt")
    risk = pl.when(pl.col("prob") > SURE_PROBABILITY).then(risk_if_sure).fill_null(1.0)
    return pieces.select("answer", "source", "piece", "starts_word", "barred", risk=risk)


@dataclass
class Runs:
    """The distinct stretches of whole words that a macro may span."""

    uses: Counter[Phrase] = field(default_factory=Counter)
    sources: defaultdict[Phrase, set[int]] = field(default_factory=lambda: defaultdict(set))  # users, or else requests
    pieces: int = 0


def runs_of(pieces: pl.DataFrame, max_risk: float) -> Runs:
    marked = pieces.with_columns(word=pl.col("starts_word").cum_sum(), safe=pl.col("risk") <= max_risk)
    words = marked.group_by("word", maintain_order=True).agg(
        pl.first("answer", "source"),
        pl.col("piece"),
        usable=~pl.first("barred") & pl.col("safe").slice(1).all(),
        joins=pl.first("safe"),
    )
    opens_run = ~pl.col("joins") | ~pl.col("usable").shift(1, fill_value=False) | (pl.col("answer").diff() != 0)
    words = words.with_columns(run=opens_run.cum_sum()).filter("usable")
    runs = Runs(pieces=len(pieces))
    for (_, source), group in groupby(words.select("run", "source", "piece").iter_rows(), lambda row: row[:2]):
        phrase = tuple(tuple(word) for _, _, word in group)
        if sum(map(len, phrase)) > 1:
            runs.uses[phrase] += 1
            runs.sources[phrase].update([source] if source >= 0 else [])
    return runs
