"""Read all of the logs, and tell what was understood, before anything is spent."""

from collections.abc import Iterator
from itertools import chain

from pydantic import BaseModel, Field

from vocabx.common.errors import VocabxError
from vocabx.corpus.encoding import encode
from vocabx.corpus.readers.logs import Entry, LogReader
from vocabx.tokenizer.base import Base

TEMPLATE_BYTES = 2000  # more than a template adds to a record, its own length apart


class Example(BaseModel):
    prompt: str
    answer: str  # without the end token


class Inspection(BaseModel):
    records: int  # the answers that will be used
    left_out: dict[str, int]
    unread: list[str]
    examples: list[Example]
    sizes: list[int] = Field(exclude=True)  # of each record, in characters
    summary: str = Field(exclude=True)


def inspect(reader: LogReader, base: Base, shown: int = 0, *, must_fit: bool = False) -> Inspection:
    files, examples, sizes = reader.files().splits, list[Example](), list[int]()
    entries = chain.from_iterable(map(reader.entries, files.values()))
    for entry in _fitting(base, entries) if must_fit else entries:
        context, answer = entry.conversation
        sizes.append(len(entry.conversation.to_json()))
        if len(examples) < shown:
            examples.append(Example(prompt=base.chat.prompt(context).text, answer=answer))
    reader.finish()
    tally = reader.tally
    forms = ", ".join(f"{form} ({count:,})" for form, count in tally.forms.most_common()) or "none"
    lines = [f"{len(sizes):,} answers in {tally.read:,} records. Forms: {forms}."]
    lines += [f"Held out as {split}: {', '.join(map(str, own))}" for split, own in files.items() if split != "train"]
    if not base.chat.template and tally.plain < len(sizes):
        lines.append("The model has no chat template, so turns are parted by its end token; send it plain completions.")
    left_out = dict(tally.left_out) | ({"broken": tally.skipped} if tally.skipped else {})
    return Inspection(
        records=len(sizes),
        left_out=left_out,
        unread=list(tally.unread),
        examples=examples,
        sizes=sizes,
        summary="\n".join(lines),
    )


def _fitting(base: Base, entries: Iterator[Entry]) -> Iterator[Entry]:
    """A record is encoded only if its size or its text leaves a doubt."""
    rowless = base.tokens[base.rows : base.own_size]
    limit = base.config.get("max_position_embeddings") or base.config.get("n_positions") or float("inf")
    way_out = "resize its embeddings to the tokenizer, or use the tokenizer that it was trained with"
    for number, entry in enumerate(entries):
        text = entry.conversation.to_json()
        if not number or len(text.encode()) + TEMPLATE_BYTES > limit or rowless:
            [(prompt, answer, _)] = encode(base.tokenizer, base.chat, [entry.conversation])
            if (last := max(prompt + answer)) >= base.rows:
                raise VocabxError(
                    f"{entry.place}: the record needs the token {base.tokens[last]!r}, with the id {last}, but "
                    f"{base.name} has only {base.rows} rows; {way_out}"
                )
            if (length := len(prompt + answer)) > limit:
                raise VocabxError(
                    f"{entry.place}: the record has {length:,} tokens, but {base.name} has only {limit:,} positions; "
                    "shorten or remove such records, or use a model with more"
                )
        yield entry
    # Gemma-3's text models have no row for an added token that only images use.
    if any(token not in base.added for token in rowless):
        raise VocabxError(f"{base.name} has {base.own_size} tokens, but only {base.rows} rows; {way_out}")
