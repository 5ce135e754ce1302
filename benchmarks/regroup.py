"""Split a corpus anew, so that records whose requests begin alike (essays on one prompt) stay on one side."""

import gzip
import json
import random
from collections import defaultdict
from pathlib import Path

import typer

from benchmarks.cells import read_log


def main(corpus: Path, out: Path, characters: int = 60, test_share: float = 0.1, seed: int = 0) -> None:
    lines_by_prefix = defaultdict(list)
    for split in ("train", "test"):
        for conversation in read_log(corpus / f"{split}.jsonl.gz"):
            messages = [{"role": turn.role, "content": turn.content} for turn in conversation.context]
            messages.append({"role": "assistant", "content": conversation.answer})
            prefix = conversation.context[-1].content[:characters]
            lines_by_prefix[prefix].append(json.dumps({"messages": messages}) + "\n")
    shuffled = random.Random(seed).sample(sorted(lines_by_prefix), len(lines_by_prefix))
    num_held_out = round(test_share * len(shuffled))
    out.mkdir(parents=True, exist_ok=True)
    for split, prefixes in (("test", shuffled[:num_held_out]), ("train", shuffled[num_held_out:])):
        lines = [line for prefix in prefixes for line in lines_by_prefix[prefix]]
        with gzip.open(out / f"{split}.jsonl.gz", "wt", encoding="utf-8") as file:
            file.writelines(lines)
        print(f"{split}: {len(prefixes)} groups, {len(lines)} records")


if __name__ == "__main__":
    typer.run(main)
