"""The restaurants example: score a finished project's descriptions, or turn the corpus into a structured task."""

import json
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean

import polars as pl
import typer
from sacrebleu.metrics import CHRF

from benchmarks.cells import print_table
from benchmarks.logs import read_log, write_chats
from vocabx.config.layout import SIDES, Layout
from vocabx.corpus.conversation import Conversation, Message
from vocabx.distill.teacher import Teacher

# What shows that a description speaks of an attribute, whatever its value.
SIGNS = {
    "eatType": r"coffee|pub\b",  # any place may be called a restaurant
    "food": r"chinese|english|fast.food|french|indian|italian|japanese",
    "priceRange": r"pric|cheap|expensive|£|cost",
    "customer rating": r"\brat(ed|ing)|star|review|out of",
    "area": r"river|city cent|cent(re|er) of",
    "familyFriendly": r"famil|kid|child|adult",
    "near": r"near|close to|next to",
}
SPELLED = ("name", "near", "food", "eatType")  # whose very value must stand in the description
NEW_NAMES = (
    "Okonomi House",
    "The Rusty Anchor",
    "Bellaqua",
    "Mama Zofia",
    "The Quince Tree",
    "Tandoor Nights",
    "Vesper",
)
NEW_CUISINES = ("Ethiopian", "Peruvian", "Korean", "Lebanese", "Vietnamese", "Greek", "Moroccan", "Polish")
NOVEL_REQUESTS = 56
EXTRACTION = "List the restaurant's attributes in JSON."
app = typer.Typer(help=__doc__, add_completion=False)


def attributes(request: str) -> dict[str, str]:
    return dict(re.findall(r"(\w[\w ]*)\[([^]]*)]", request))


def faults(request: str, description: str) -> tuple[int, int]:
    """How many attributes are left out, and how many invented."""
    given, text = attributes(request), description.lower()
    unspelled = sum(given[name].lower() not in text for name in SPELLED if name in given)
    for name in ("name", "near"):  # such as Raja Indian Cuisine, which is no cuisine
        text = text.replace(given[name].lower(), "") if name in given else text
    spoken = {name for name, sign in SIGNS.items() if re.search(sign, text)}
    return unspelled + len(given.keys() - {*SPELLED, *spoken}), len(spoken - given.keys())


@app.command()
def score(corpus: Path, project: Path) -> None:
    """Score the test answers of PROJECT. The corpus's own descriptions, in order and shuffled, check the scoring."""
    references = dict(pl.read_ndjson(corpus / "test-references.jsonl.gz").select("input", "references").iter_rows())
    answers, tests = pl.read_ndjson(Layout(project).answers), list(read_log(corpus / "test.jsonl.gz"))
    requests, written = answers["request"].to_list(), {record.context[-1].content: record.answer for record in tests}
    texts = {name: answers[name].to_list() for name in SIDES}
    texts["the corpus's"] = [written[request] for request in requests]
    texts["shuffled"] = random.Random(0).sample(texts["the corpus's"], len(requests))
    rows = [(name, *_scores(requests, answers, references)) for name, answers in texts.items()]
    print_table(pl.DataFrame(rows, ["answers", "chrF", "left out, per 100", "invented, per 100"], orient="row"))
    columns = ["model", "requests", "new name kept, %", "new cuisine kept, %"]
    print_table(pl.DataFrame(list(_novelties(Layout(project), tests)), columns, orient="row"))


def _scores(requests: Sequence[str], texts: Sequence[str], references: Mapping[str, list[str]]) -> list[object]:
    pairs = list(zip(requests, texts, strict=True))
    chrf = fmean(CHRF().sentence_score(text, references[request]).score for request, text in pairs)
    return [f"{chrf:.2f}", *(100 * fmean(counts) for counts in zip(*(faults(*pair) for pair in pairs), strict=True))]


def _novelties(layout: Layout, tests: Sequence[Conversation]) -> Iterator[tuple[str, str, float, float]]:
    chosen = [record for record in tests if "food" in attributes(record.context[-1].content)][:NOVEL_REQUESTS]
    values = [(NEW_NAMES[n % len(NEW_NAMES)], NEW_CUISINES[n % len(NEW_CUISINES)]) for n in range(len(chosen))]
    alone, later = [], []
    for record, earlier, (name, food) in zip(chosen, reversed(tests), values, strict=False):
        system, user = record.context
        changed = attributes(user.content) | {"name": name, "food": food}
        request = Message("user", ", ".join(f"{key}[{value}]" for key, value in changed.items()))
        alone.append(Conversation((system, request), ""))
        later.append(Conversation((system, earlier.context[-1], Message("assistant", earlier.answer), request), ""))
    for side in SIDES:
        model = Teacher(layout.models / side)
        for kind, asked in (("alone", alone), ("after a turn", later)):
            texts = [answer.conversation.answer for answer in model.answer(asked, max_tokens=80)]
            kept = [(name in text, food in text) for text, (name, food) in zip(texts, values, strict=True)]
            names, cuisines = (100 * fmean(flags) for flags in zip(*kept, strict=True))
            yield side, kind, names, cuisines


@app.command()
def reverse(corpus: Path, out: Path) -> None:
    """Write a corpus whose requests are the descriptions, and whose answers are the attributes as JSON."""
    for name in ("train.jsonl.gz", "test.jsonl.gz"):
        write_chats(out / name, map(_reversed, read_log(corpus / name)))


def _reversed(record: Conversation) -> Conversation:
    answer = json.dumps(attributes(record.context[-1].content), ensure_ascii=False)
    return Conversation((Message("system", EXTRACTION), Message("user", record.answer)), answer)


if __name__ == "__main__":
    app()
