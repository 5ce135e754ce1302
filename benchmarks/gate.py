"""How well the gate tells a loss of quality, with references and without.

For each candidate: the true change, the estimate, and how often it passes on requests drawn again with replacement.
Two candidates are always there: the baseline at 8 bits, which should pass, and the baseline with 5 points of its
answers spoiled, which should not. Cost is left out.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
import regex

from benchmarks.cells import print_table
from benchmarks.logs import read_log
from vocabx.common.files import read_json, write_json, write_text
from vocabx.config.sections.shipping import Promote
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.splits import digest
from vocabx.evaluation.benchmark import answers_of
from vocabx.evaluation.departures import Reading, Written
from vocabx.evaluation.intervals import ranged
from vocabx.evaluation.quality import metrics_for
from vocabx.evaluation.regret import read_answers
from vocabx.evaluation.results import Benchmark
from vocabx.evaluation.scoring import Comparison, Reader
from vocabx.evaluation.verdict import METRIC_NAMES, quality_holds
from vocabx.model.rounding import write_rounded
from vocabx.model.weights import weights_folder
from vocabx.serving.engines.in_process import InProcess
from vocabx.serving.exchange import Reply, Side, answer_limit, requests_for
from vocabx.tokenizer.codec import Codec

PLANTED_SHARE = 0.05
BATCH_SIZE = 128
WORD = regex.compile(r"\w{3,}")


class Cache:
    """Each model's answers in order, as NAME.jsonl, and the baseline's readings. Use one folder for each corpus."""

    def __init__(self, folder: Path, baseline: Path, conversations: Sequence[Conversation]) -> None:
        self.folder = folder
        self.baseline = baseline
        self.conversations = conversations
        self.readings_file = folder / "readings.json"
        self.readings = read_json(self.readings_file) if self.readings_file.is_file() else {}

    def replies(self, name: str, model: Callable[[], Path]) -> list[Reply]:
        file = self.folder / f"{name}.jsonl"
        rows = [json.loads(line) for line in file.read_bytes().splitlines()] if file.is_file() else []
        missing = self.conversations[len(rows) :]
        if missing:
            engine = InProcess(model())
            requests = requests_for(engine.codec, missing, answer_limit(Codec(self.baseline), self.conversations))
            replies = answers_of(name, Side(engine, requests), BATCH_SIZE)
            rows += [{"answer": reply.text, "ended": reply.ended} for reply in replies]
            write_text(file, "".join(json.dumps(row) + "\n" for row in rows))
        return [Reply(row["answer"], ended=row.get("ended", True)) for row in rows[: len(self.conversations)]]

    def read(self, answers: Sequence[Written]) -> list[Reading | None]:
        keys = [str(digest(answer.conversation.request + answer.text)) for answer in answers]
        missing = {key: answer for key, answer in zip(keys, answers, strict=True) if key not in self.readings}
        if missing:
            self.readings.update(zip(missing, read_answers(self.baseline, list(missing.values())), strict=True))
            write_json(self.readings_file, self.readings)
        return [Reading(*self.readings[key]) if self.readings[key] else None for key in keys]


def planted(conversations: Sequence[Conversation], replies: Sequence[Reply]) -> list[Reply]:
    """Right answers (of prose, any) get a wrong value: a word from the request gives way to one from another's."""
    rng = random.Random(0)
    name, metric = next(iter(metrics_for([conversation.answer for conversation in conversations]).items()))
    copied = {}
    for number, (conversation, reply) in enumerate(zip(conversations, replies, strict=True)):
        asked = set(WORD.findall(conversation.context[-1].content))
        words = [word for word in WORD.findall(reply.text) if word in asked]
        if words and (name == "chrf" or metric(reply.text, conversation.answer) == 100):
            copied[number] = words
    every_word = sorted({word for words in copied.values() for word in words})
    spoiled = list(replies)
    for number in rng.sample(list(copied), min(len(copied), round(PLANTED_SHARE * len(replies)))):
        wrong = rng.choice([word for word in every_word if word not in copied[number]])
        text = regex.sub(rf"\b{rng.choice(copied[number])}\b", wrong, replies[number].text, count=1)
        spoiled[number] = Reply(text, ended=True)
    return spoiled


def scored(comparison: Comparison, read: Reader) -> Benchmark:
    details = Benchmark.model_construct(requests=comparison.requests)  # nothing is timed
    comparison.add_quality(details)
    details.estimate = comparison.estimate(read)
    return details


def resampled(comparison: Comparison, size: int, rng: np.random.Generator) -> Comparison:
    numbers = rng.integers(len(comparison.answers), size=size)
    sample = Comparison(
        [comparison.conversations[number] for number in numbers],
        [comparison.adapted[number] for number in numbers],
        [comparison.control[number] for number in numbers],
    )
    for index, answer in enumerate(sample.answers):  # a request that is drawn twice stands for two
        answer.request_id = str(index)
    sample.requests = size
    return sample


def row_of(comparison: Comparison, cache: Cache, options: argparse.Namespace) -> dict[str, object]:
    whole = scored(comparison, cache.read)
    assert whole.estimate is not None
    name, true = next(iter(whole.quality.items()))
    rng = np.random.default_rng(0)
    samples = [scored(resampled(comparison, options.size, rng), cache.read) for _ in range(options.resamples)]

    def pass_rate(references: bool) -> float:
        judged = (sample.model_copy(update={"references": references}) for sample in samples)
        return 100 * float(np.mean([quality_holds(details, options.tolerance) for details in judged]))

    return {
        "same answer, %": whole.agreement,
        f"change in {METRIC_NAMES[name]}": f"{true.difference:+.1f} {ranged(true.interval, '+')}",
        "estimate": f"{whole.estimate.difference:+.1f} {ranged(whole.estimate.interval, '+')}",
        "of": whole.estimate.basis,
        "passes with references, %": pass_rate(references=True),
        "without, %": pass_rate(references=False),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS", help="a log with right answers, new to every model")
    parser.add_argument("baseline", metavar="BASELINE")
    parser.add_argument("candidates", type=Path, nargs="*", metavar="CANDIDATE", help="a model folder")
    parser.add_argument("--cache", type=Path, required=True, help=Cache.__doc__)
    parser.add_argument("--rounded", action="append", default=["q8_0"], help="another candidate, such as q4_0")
    parser.add_argument("--requests", type=int, default=1000, help="the corpus's first, which are answered")
    parser.add_argument("--size", type=int, default=1000, help="of a resample")
    parser.add_argument("--resamples", type=int, default=100)
    parser.add_argument("--tolerance", type=float, default=Promote().tolerance)
    options = parser.parse_args()

    distinct = {
        conversation.request: conversation for conversation in islice(read_log(options.corpus), options.requests)
    }
    conversations = list(distinct.values())
    baseline = weights_folder(options.baseline)
    cache = Cache(options.cache, baseline, conversations)
    control = cache.replies("baseline", lambda: baseline)
    # Any request may come first in a resample, where the baseline reads its answer even if the two agree.
    cache.read([Written(asked, reply.text, reply.ended) for asked, reply in zip(conversations, control, strict=True)])
    candidates = {"planted loss": planted(conversations, control)}
    for precision in options.rounded:
        with tempfile.TemporaryDirectory() as scratch:
            candidates[precision] = cache.replies(precision, partial(write_rounded, baseline, Path(scratch), precision))
    for folder in options.candidates:
        candidates[folder.name] = cache.replies(folder.name, partial(weights_folder, str(folder)))
    rows = [
        {"candidate": name} | row_of(Comparison(conversations, replies, control), cache, options)
        for name, replies in candidates.items()
    ]
    print_table(pl.DataFrame(rows))


if __name__ == "__main__":
    main()
