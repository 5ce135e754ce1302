"""The long-answer example: a restaurant's description, answered with a listing in indented JSON.

The facts are those of `data/restaurants`. The listing's form is ours, made to resemble what extractors are asked for.
"""

import json
import random
import re
from collections.abc import Mapping
from pathlib import Path

import typer

from benchmarks.logs import read_log, write_chats
from benchmarks.restaurants import SIGNS, SPELLED, attributes
from vocabx.corpus.conversation import Conversation, Message

SYSTEM = "Write the restaurant's listing in JSON."
TEST_RECORDS = 1100
# The corpus has two spellings of each level, which a description seldom tells apart.
LEVELS = {
    **dict.fromkeys(("cheap", "less than £20", "low", "1 out of 5"), "low"),
    **dict.fromkeys(("moderate", "£20-25", "average", "3 out of 5"), "medium"),
    **dict.fromkeys(("high", "more than £30", "5 out of 5"), "high"),
}
AUDIENCE_NOTES = {
    True: "The description says that children are welcome here.",
    False: "The description says that the venue is not suitable for children.",
    None: "The description does not say whether children are welcome.",
}
DISCLAIMER = "These facts come from the description alone, and have not been verified with the venue."


def stated(facts: Mapping[str, str], description: str) -> dict[str, str]:
    """The facts that the description speaks of; its writer often left some out."""
    text = description.lower()
    return {
        name: value
        for name, value in facts.items()
        if (value.lower() in text if name in SPELLED else re.search(SIGNS[name], text))
    }


def listing(facts: Mapping[str, str]) -> dict[str, object]:
    family_friendly = {"yes": True, "no": False}.get(facts.get("familyFriendly", ""))
    return {
        "schema_version": "listing-v1",
        "venue": {
            "name": facts.get("name"),
            "type": facts.get("eatType"),
            "cuisine": facts.get("food"),
            "phone_number": None,
            "opening_hours": None,
        },
        "location": {"area": facts.get("area"), "landmark": facts.get("near"), "street_address": None},
        "assessment": {
            "price_level": LEVELS.get(facts.get("priceRange", "")),
            "customer_rating": LEVELS.get(facts.get("customer rating", "")),
            "family_friendly": family_friendly,
        },
        "audience_note": AUDIENCE_NOTES[family_friendly],
        "disclaimer": DISCLAIMER,
    }


def main(corpus: Path, out: Path, compact: bool = False) -> None:
    """Write train.jsonl.gz and test.jsonl.gz to OUT. With --compact, the same listings have no whitespace."""
    records = [*read_log(corpus / "train.jsonl.gz"), *read_log(corpus / "test.jsonl.gz")]
    facts_of = {record.answer: attributes(record.context[-1].content) for record in records}
    descriptions = random.Random(0).sample(list(facts_of), len(facts_of))
    indent, separators = (None, (",", ":")) if compact else (2, None)
    chats = []
    for description in descriptions:
        fields = listing(stated(facts_of[description], description))
        answer = json.dumps(fields, ensure_ascii=False, indent=indent, separators=separators)
        chats.append(Conversation((Message("system", SYSTEM), Message("user", description)), answer))
    write_chats(out / "train.jsonl.gz", chats[:-TEST_RECORDS])
    write_chats(out / "test.jsonl.gz", chats[-TEST_RECORDS:])


if __name__ == "__main__":
    typer.run(main)
