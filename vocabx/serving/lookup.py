"""Speculation that needs no training: each engine's settings that are worth a try, and a table from the logs."""

import json
import shutil
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from vocabx.corpus.conversation import Conversation
from vocabx.serving.exchange import Request
from vocabx.tokenizer.codec import Codec

LONGEST = 4  # tokens of an n-gram, as llama.cpp has it
# Below these, llama.cpp drafts nothing from its table.
MIN_COUNT = 2
MIN_SHARE = 0.66
TABLE = "--lookup-cache-dynamic"
POOL = "ngram-mod"
POOL_RECORDS = 100


def speculations(engine: str) -> list[list[str]]:
    """Server arguments. `with_table` completes them."""
    if engine == "vllm":
        lookup = {"method": "ngram", "prompt_lookup_min": 2, "prompt_lookup_max": 4}
        configs = [lookup | {"num_speculative_tokens": count} for count in (2, 5)]
        return [["--speculative-config", json.dumps(config)] for config in configs]
    if engine != "llama.cpp":
        return []
    kinds = [f"ngram-cache {TABLE}"]  # which always drafts up to 8 tokens
    kinds += [
        f"{POOL} --spec-ngram-mod-n-match {matched} --spec-ngram-mod-n-min 1 --spec-ngram-mod-n-max {drafted}"
        for matched, drafted in ((3, 2), (4, 4), (8, 6))
    ]
    kinds += ["ngram-simple --spec-ngram-simple-size-n 2 --spec-ngram-simple-size-m 4"]
    return [["--spec-type", *kind.split()] for kind in kinds]


def with_table(arguments: Sequence[str], table: Path, scratch: Path) -> list[str]:
    """A server gets a copy, since it adds the requests that it has answered."""
    if arguments and arguments[-1] == TABLE:
        return [*arguments, str(shutil.copyfile(table, scratch / table.name))]
    return list(arguments)


def pool_feed(codec: Codec, logged: Sequence[Conversation]) -> list[Request]:
    """llama.cpp's pool reads no file, but learns from prompts. So it is sent logged answers as those."""
    conversations = logged[:POOL_RECORDS]
    requests = []
    for conversation, (prompt, answer) in zip(conversations, codec.examples(conversations), strict=True):
        text = codec.chat.prompt(conversation.context).text + conversation.answer
        requests.append(Request((), text, prompt + answer[:-1], max_tokens=1))
    return requests


def write_table(examples: Iterable[tuple[Sequence[int], Sequence[int]]], file: Path) -> None:
    """What follows each n-gram in the answers. A record is its tokens, padded with -1, and their counted followers."""
    followers = defaultdict[tuple[int, ...], Counter[int]](Counter)
    for prompt, answer in examples:
        ids = [*prompt[-LONGEST:], *answer]
        for position in range(len(ids) - len(answer), len(ids)):
            for length in range(1, min(LONGEST, position) + 1):
                followers[tuple(ids[position - length : position])][ids[position]] += 1
    with file.open("wb") as table:
        for gram, counts in followers.items():
            if counts.total() >= MIN_COUNT and max(counts.values()) >= MIN_SHARE * counts.total():
                numbers = [*gram, *[-1] * (LONGEST - len(gram)), len(counts)]
                numbers += [number for pair in counts.items() for number in pair]
                table.write(struct.pack(f"={len(numbers)}i", *numbers))
