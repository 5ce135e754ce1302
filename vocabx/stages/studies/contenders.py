"""The servers of a load test. All get the same requests, in the same form, under one limit."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from vocabx.config.layout import ADAPTED, SIDES
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.held_out import unseen
from vocabx.evaluation.load import Arguments, Contender
from vocabx.model.generation import judged_temperature
from vocabx.serving import lookup
from vocabx.serving.engines.programs import PROGRAMS, find_program
from vocabx.serving.engines.table import ENGINES
from vocabx.serving.exchange import Engine, Served, requests_for, shared_limit
from vocabx.serving.gguf.file import export
from vocabx.serving.gguf.tokens import takes_text
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec

HELD_OUT_REQUESTS = 10_000
TABLE_RECORDS = 50_000


class Contenders:
    """`others` are model folders, by name, to enter beside the project's two."""

    def __init__(self, project: Project, scratch: Path, others: Mapping[str, Path] | None = None) -> None:
        self.project = project
        self.scratch = scratch
        serve = project.params.serve
        engine = "llama.cpp" if serve.engine == "transformers" else serve.engine
        self.options = serve.model_copy(update={"engine": engine, "prefix_cache": True})
        if engine in PROGRAMS:
            find_program(self.options)
        self.conversations = unseen(project.splits, serve.split, HELD_OUT_REQUESTS)
        self.folders = {side: project.layout.models / side for side in SIDES} | dict(others or {})
        self.codecs = {name: Codec(folder) for name, folder in self.folders.items()}
        self.max_tokens = serve.max_answer_tokens or shared_limit(self.codecs.values(), self.conversations)
        self.temperature = judged_temperature(self.folders[ADAPTED])
        self.as_text = engine != "llama.cpp" or all(map(takes_text, self.codecs.values()))

    def of(self, name: str, precision: str | None = None) -> Contender:
        folder = self.folders[name]
        codec = self.codecs[name]
        table = self.scratch / f"{name}.table"
        requests = requests_for(codec, self.conversations, self.max_tokens, self.temperature)
        feed = lookup.pool_feed(codec, self._logged)
        served = Served.of(name, folder, [*requests, *feed])._replace(as_text=self.as_text)
        if self.options.engine == "llama.cpp":
            file = export(folder, precision or self.options.precision, self.scratch, self.options.program, name)
            served = served._replace(file=file)
            if not table.exists():
                lookup.write_table(codec.examples(self._logged), table)

        @contextmanager
        def start(concurrency: int, arguments: Arguments) -> Iterator[Engine]:
            with tempfile.TemporaryDirectory(dir=self.scratch) as server_folder:
                whole = [*self.options.arguments, *lookup.with_table(arguments, table, Path(server_folder))]
                options = self.options.model_copy(update={"concurrency": concurrency, "arguments": whole})
                with ENGINES[options.engine](served, options) as engine:
                    if lookup.POOL in arguments:
                        engine.answer(feed, concurrency)
                    yield engine

        return Contender(start, requests, keeps_cache=self.options.engine not in PROGRAMS)

    @cached_property
    def _logged(self) -> list[Conversation]:
        """The training logs or, if those are requests alone, what the baseline was seen to answer."""
        source = self.project.learned if self.project.params.corpus.unanswered else self.project.splits
        return [record.conversation for record in source.records("train", TABLE_RECORDS)]
