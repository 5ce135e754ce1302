"""Split a corpus anew, so that records whose requests begin alike (essays on one prompt) stay on one side."""

import random
from collections import defaultdict
from pathlib import Path

import typer

from benchmarks.logs import read_log, write_chats


def main(corpus: Path, out: Path, characters: int = 60, test_share: float = 0.1, seed: int = 0) -> None:
    by_prefix = defaultdict(list)
    for split in ("train", "test"):
        for conversation in read_log(corpus / f"{split}.jsonl.gz"):
            by_prefix[conversation.context[-1].content[:characters]].append(conversation)
    shuffled = random.Random(seed).sample(sorted(by_prefix), len(by_prefix))
    num_held_out = round(test_share * len(shuffled))
    for split, prefixes in (("test", shuffled[:num_held_out]), ("train", shuffled[num_held_out:])):
        conversations = [conversation for prefix in prefixes for conversation in by_prefix[prefix]]
        write_chats(out / f"{split}.jsonl.gz", conversations)
        print(f"{split}: {len(prefixes)} groups, {len(conversations)} records")


if __name__ == "__main__":
    typer.run(main)
