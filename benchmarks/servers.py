"""What the benchmarks of llama.cpp share: one side of a project, ready to be started and sent its test chats."""

from contextlib import AbstractContextManager
from pathlib import Path

from vocabx.config.layout import Layout
from vocabx.config.sections.serving import Serve
from vocabx.corpus.held_out import unseen
from vocabx.corpus.splits import Splits
from vocabx.evaluation.load import Arguments, Contender
from vocabx.serving.engines.llama_cpp import serving
from vocabx.serving.exchange import Engine, Served, requests_for
from vocabx.serving.gguf.file import export
from vocabx.stages.studies.load import HELD_OUT_REQUESTS
from vocabx.tokenizer.codec import Codec


def contender_of(layout: Layout, side: str, program: str | None, threads: int, scratch: Path) -> Contender:
    folder = layout.models / side
    conversations = unseen(Splits(layout.splits), "test", HELD_OUT_REQUESTS)
    requests = requests_for(Codec(folder), conversations, None)
    served = Served.of(side, folder, requests)._replace(as_text=True, file=export(folder, "f16", scratch))

    def start(concurrency: int, arguments: Arguments) -> AbstractContextManager[Engine]:
        whole = ["--threads", str(threads), *arguments]
        options = Serve(engine="llama.cpp", program=program, prefix_cache=True, arguments=whole)
        return serving(served, options.model_copy(update={"concurrency": concurrency}))

    return Contender(start, requests)
