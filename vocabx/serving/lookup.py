"""Speculation that needs no training: each engine's settings that are worth a try, and a table from the logs."""

import json
import shutil
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

LONGEST = 4  # tokens of an n-gram, as llama.cpp has it
MIN_COUNT, MIN_SHARE = 2, 0.66  # below these, llama.cpp drafts nothing from its table
TABLE = "--lookup-cache-dynamic"


def speculations(engine: str) -> list[list[str]]:
    """Server arguments. `with_table` completes them."""
    if engine == "vllm":
        configs = [{"method": "ngram", "num_speculative_tokens": count, "prompt_lookup_max": 4} for count in (2, 5)]
        return [["--speculative-config", json.dumps(config | {"prompt_lookup_min": 2})] for config in configs]
    if engine != "llama.cpp":
        return []
    kinds = [f"ngram-cache --spec-draft-n-max {count} {TABLE}" for count in (1, 2, 4, 8)]
    kinds += ["ngram-mod --spec-ngram-mod-n-match 4 --spec-ngram-mod-n-min 1 --spec-ngram-mod-n-max 4"]
    kinds += ["ngram-simple --spec-ngram-simple-size-n 2 --spec-ngram-simple-size-m 4"]
    return [["--spec-type", *kind.split()] for kind in kinds]


def with_table(arguments: Sequence[str], table: Path, scratch: Path) -> list[str]:
    """A server gets a copy, since it adds the requests that it has answered."""
    if arguments and arguments[-1] == TABLE:
        return [*arguments, str(shutil.copyfile(table, scratch / table.name))]
    return list(arguments)


def write_table(examples: Iterable[tuple[Sequence[int], Sequence[int]]], file: Path) -> None:
    """What follows each n-gram in the answers. A record is its tokens, padded with -1, and their counted followers."""
    followers = defaultdict[tuple[int, ...], Counter[int]](Counter)
    for prompt, answer in examples:
        ids = [*prompt[-LONGEST:], *answer]
        for place in range(len(ids) - len(answer), len(ids)):
            for length in range(1, min(LONGEST, place) + 1):
                followers[tuple(ids[place - length : place])][ids[place]] += 1
    with file.open("wb") as table:
        for gram, counts in followers.items():
            if counts.total() >= MIN_COUNT and max(counts.values()) >= MIN_SHARE * counts.total():
                numbers = [*gram, *[-1] * (LONGEST - len(gram)), len(counts)]
                numbers += [number for pair in counts.items() for number in pair]
                table.write(struct.pack(f"={len(numbers)}i", *numbers))
