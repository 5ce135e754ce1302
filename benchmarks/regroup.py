"""Split a corpus anew, so that records whose requests begin alike (essays on one prompt) stay on one side."""

import gzip
import json
import random
from collections import defaultdict
from pathlib import Path

import typer

from benchmarks.cells import read_log


def main(corpus: Path, out: Path, characters: int = 60, test_share: float = 0.1, seed: int = 0) -> None:
    groups = defaultdict(list)
    for split in ("train", "test"):
        for context, answer in read_log(corpus / f"{split}.jsonl.gz"):
            messages = [
                *({"role": m.role, "content": m.content} for m in context),
                {"role": "assistant", "content": answer},
            ]
            groups[context[-1].content[:characters]].append(json.dumps({"messages": messages}) + "\n")
    keys = random.Random(seed).sample(sorted(groups), len(groups))
    held_out = round(test_share * len(keys))
    out.mkdir(parents=True, exist_ok=True)
    for split, own in (("test", keys[:held_out]), ("train", keys[held_out:])):
        with gzip.open(out / f"{split}.jsonl.gz", "wt", encoding="utf-8") as file:
            file.writelines(line for key in own for line in groups[key])
        print(f"{split}: {len(own)} groups, {sum(len(groups[key]) for key in own)} records")


if __name__ == "__main__":
    typer.run(main)
