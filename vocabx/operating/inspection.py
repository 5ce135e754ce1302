"""Read all of the logs, and tell what was understood, before anything is spent."""

from collections.abc import Iterator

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
    users: int  # distinct ones; 0 if the logs name none
    temperature: float  # the usual one; 0 if the logs record none
    examples: list[Example]
    sizes: dict[str, list[int]] = Field(exclude=True)  # of each record, in characters, by the split of its file
    summary: str = Field(exclude=True)


def inspect(reader: LogReader, base: Base, shown: int = 0, *, must_fit: bool = False) -> Inspection:
    files = reader.files().splits
    examples: list[Example] = []
    sizes: dict[str, list[int]] = {split: [] for split in files}
    users = set()
    for split, paths in files.items():
        entries = reader.entries(paths)
        for entry in _fitting(base, entries) if must_fit else entries:
            context, answer = entry.conversation
            sizes[split].append(len(entry.conversation.to_json()))
            if entry.user is not None:
                users.add(entry.user)
            if len(examples) < shown:
                examples.append(Example(prompt=base.chat.prompt(context).text, answer=answer))
    reader.finish()
    records = sum(map(len, sizes.values()))
    tally = reader.tally
    forms = ", ".join(f"{form} ({count:,})" for form, count in tally.forms.most_common()) or "none"
    lines = [f"{records:,} answers in {tally.read:,} records. Forms: {forms}."]
    for split, paths in files.items():
        if split != "train":
            lines.append(f"Held out as {split}: {', '.join(map(str, paths))}")
    if users:
        lines.append(f"Users: {len(users):,}. A new token must come from select.min_records of them.")
    if count := tally.temperatures[tally.temperature]:
        lines.append(f"The usual temperature is {tally.temperature:g}, recorded for {count:,} answers.")
    if not base.chat.template and tally.plain < records:
        lines.append("The model has no chat template, so turns are parted by its end token; send it plain completions.")
    left_out = dict(tally.left_out) | ({"broken": tally.skipped} if tally.skipped else {})
    return Inspection(
        records=records,
        left_out=left_out,
        unread=list(tally.unread),
        users=len(users),
        temperature=tally.temperature,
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
            last = max(prompt + answer)
            length = len(prompt + answer)
            if last >= base.rows:
                raise VocabxError(
                    f"{entry.place}: the record needs the token {base.tokens[last]!r}, with the id {last}, but "
                    f"{base.name} has only {base.rows} rows; {way_out}"
                )
            if length > limit:
                raise VocabxError(
                    f"{entry.place}: the record has {length:,} tokens, but {base.name} has only {limit:,} positions; "
                    "shorten or remove such records, or use a model with more"
                )
        yield entry
    # Gemma-3's text models have no row for an added token that only images use.
    if any(token not in base.added for token in rowless):
        raise VocabxError(f"{base.name} has {base.own_size} tokens, but only {base.rows} rows; {way_out}")
