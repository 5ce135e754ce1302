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

import polars as pl
import psutil
import typer

from benchmarks.cells import CORPORA, UNPROTECTED, print_table, read_log
from vocabx.common.files import read_json

PHRASE_END = re.compile(r"(?<=[.,;:!?\n])(?=\s)")


def write_recombined(corpora: Path, megabytes: int, path: Path) -> int:
    """Each record is a seeded draw of sentences and phrases from one corpus. No two are alike."""
    pools = []
    for name in CORPORA:
        texts = [
            (context[-1].content if context else answer, answer)
            for context, answer in read_log(corpora / name / "train.jsonl.gz")
        ]
        pools.append([[part for pair in texts for part in PHRASE_END.split(pair[side])] for side in (0, 1)])
    rng, seen = random.Random(0), set()
    with path.open("wb") as file:
        while file.tell() < megabytes * 10**6:
            request, answer = ("".join(rng.choices(pool, k=rng.randint(4, 30))).strip() for pool in rng.choice(pools))
            messages = [{"role": "user", "content": request}, {"role": "assistant", "content": answer}]
            line = json.dumps({"messages": messages}, ensure_ascii=False).encode()
            if (digest := hashlib.sha1(line).digest()) not in seen:
                seen.add(digest)
                file.write(line + b"\n")
    return len(seen)


def timed_build(corpus: Path, tokenizer: Path, budget: int, out: Path, *options: str) -> dict[str, object]:
    """Memory is the peak of the sum over the command and its workers."""
    settings = [
        f"--set={key}={json.dumps(value)}"
        for key, value in (UNPROTECTED | {"select.prune": True, "select.new_tokens": budget}).items()
    ]
    command = [sys.executable, "-m", "vocabx", "build", str(corpus), f"--model={tokenizer}", f"--out={out}"]
    started, peak = time.perf_counter(), 0
    build = psutil.Popen([*command, *settings, *options], stdout=subprocess.DEVNULL)
    while build.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(process.memory_info().rss for process in (build, *build.children(recursive=True))))
        time.sleep(0.1)
    if build.returncode:
        raise typer.Exit(build.returncode)
    result = read_json(out / "vocabulary.json")
    figures = {key: result[key] for key in ("candidates", "gains", "predicted_cost_cut")}
    return {"seconds": time.perf_counter() - started, "peak_gigabytes": peak / 1e9, **figures}


def main(corpora: Path, tokenizers: Path, megabytes: list[int] = [10, 100, 1000], budget: int = 8000) -> None:  # noqa: B006
    rows = []
    for size in megabytes:
        with tempfile.TemporaryDirectory() as scratch:
            records = write_recombined(corpora, size, log := Path(scratch, "log.jsonl"))
            rows.append(
                {"megabytes": size, "records": records}
                | timed_build(log, tokenizers / "qwen3", budget, Path(scratch, "out"))
            )
            typer.echo(rows[-1], err=True)
    print_table(pl.DataFrame(rows).with_columns(times_the_last=pl.col("seconds") / pl.col("seconds").shift()))


if __name__ == "__main__":
    typer.run(main)
