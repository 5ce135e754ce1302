"""The load test's negative control: how often does a project's control seem faster than a copy of itself?"""

import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

import typer

from vocabx.config.layout import CONTROL, Layout
from vocabx.config.params import Load, Serve
from vocabx.corpus.splits import Splits
from vocabx.evaluation.load import Arguments, Contender, LoadTest
from vocabx.serving.engines.llama_cpp import serving
from vocabx.serving.exchange import Engine, Served, requests_for
from vocabx.serving.gguf.file import export
from vocabx.tokenizer.codec import Codec


def main(project: Path, program: str | None = None, runs: int = 20, rounds: int = 10, threads: int = -1) -> None:
    layout, test = Layout(project), LoadTest(Load(rounds=rounds), 1, None)
    folder, conversations = layout.models / CONTROL, list(Splits(layout.splits).conversations("test"))
    requests = requests_for(Codec(folder), conversations, None)
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        served = Served.of(CONTROL, folder, requests)._replace(as_text=True, file=export(folder, "f16", Path(scratch)))

        def start(concurrency: int, _: Arguments) -> AbstractContextManager[Engine]:
            options = Serve(engine="llama.cpp", program=program, prefix_cache=True, arguments=["-t", str(threads)])
            return serving(served, options.model_copy(update={"concurrency": concurrency}))

        contender = Contender(start, requests)
        for concurrency in 1, 16:
            entrants = dict.fromkeys(("one", "copy"), (contender, test.level(contender, concurrency, ())))
            gains = [test.race(entrants).gain("one", "copy") for _ in range(runs)]
            ratios, shown = [gain.ratio for gain in gains], sum(gain.interval[0] > 1 for gain in gains)
            print(f"{concurrency} at once: a gain in {shown} of {runs} runs; ratios {min(ratios)} to {max(ratios)}")


if __name__ == "__main__":
    typer.run(main)
