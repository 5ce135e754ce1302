"""Time and memory of a whole `vocabx build` on made-up logs of growing size."""

import hashlib
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl
import psutil
import typer

from benchmarks.cells import CORPORA, UNPROTECTED, print_table
from benchmarks.logs import read_log
from vocabx.common.files import read_json

PHRASE_END = re.compile(r"(?<=[.,;:!?\n])(?=\s)")


class PhrasePool(NamedTuple):
    requests: list[str]
    answers: list[str]


def phrase_pool(corpus: Path) -> PhrasePool:
    """Plain text serves for both sides."""
    pool = PhrasePool([], [])
    for context, answer in read_log(corpus / "train.jsonl.gz"):
        pool.requests.extend(PHRASE_END.split(context[-1].content if context else answer))
        pool.answers.extend(PHRASE_END.split(answer))
    return pool


def write_recombined(corpora: Path, megabytes: int, path: Path) -> int:
    """Write distinct records, each a seeded draw of the phrases of one corpus, and return their number."""
    pools = [phrase_pool(corpora / name) for name in CORPORA]
    rng = random.Random(0)

    def draw_text(phrases: list[str]) -> str:
        return "".join(rng.choices(phrases, k=rng.randint(4, 30))).strip()

    digests = set()
    with path.open("wb") as file:
        while file.tell() < megabytes * 10**6:
            pool = rng.choice(pools)
            messages = [
                {"role": "user", "content": draw_text(pool.requests)},
                {"role": "assistant", "content": draw_text(pool.answers)},
            ]
            line = json.dumps({"messages": messages}, ensure_ascii=False).encode()
            digest = hashlib.sha1(line).digest()
            if digest not in digests:
                digests.add(digest)
                file.write(line + b"\n")
    return len(digests)


def timed_build(corpus: Path, tokenizer: Path, budget: int, out: Path, *options: str) -> dict[str, object]:
    """Memory is the peak of the sum over the command and its workers."""
    settings = UNPROTECTED | {"select.prune": True, "select.new_tokens": budget}
    flags = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    command = [sys.executable, "-m", "vocabx", "build", str(corpus), f"--model={tokenizer}", f"--out={out}"]
    peak_bytes = 0
    started = time.perf_counter()
    build = psutil.Popen([*command, *flags, *options], stdout=subprocess.DEVNULL)
    while build.poll() is None:
        with suppress(psutil.NoSuchProcess):
            processes = [build, *build.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(process.memory_info().rss for process in processes))
        time.sleep(0.1)
    seconds = time.perf_counter() - started
    if build.returncode:
        raise typer.Exit(build.returncode)
    report = read_json(out / "vocabulary.json")
    figures = {key: report[key] for key in ("candidates", "gains", "predicted_cost_cut")}
    return {"seconds": seconds, "peak_gigabytes": peak_bytes / 1e9, **figures}


def main(corpora: Path, tokenizers: Path, megabytes: list[int] = [10, 100, 1000], budget: int = 8000) -> None:  # noqa: B006
    rows = []
    for size in megabytes:
        with tempfile.TemporaryDirectory() as scratch:
            log = Path(scratch, "log.jsonl")
            num_records = write_recombined(corpora, size, log)
            figures = timed_build(log, tokenizers / "qwen3", budget, Path(scratch, "out"))
        row = {"megabytes": size, "records": num_records, **figures}
        typer.echo(row, err=True)
        rows.append(row)
    print_table(pl.DataFrame(rows).with_columns(times_the_last=pl.col("seconds") / pl.col("seconds").shift()))


if __name__ == "__main__":
    typer.run(main)
