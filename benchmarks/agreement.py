"""In a finished project: do llama.cpp's answers and, where it can tokenize, its ids agree with transformers'?"""

import tempfile
from pathlib import Path

import httpx
import typer

from vocabx.config.layout import Layout
from vocabx.config.params import Precision, Serve
from vocabx.corpus.splits import Splits
from vocabx.serving.engines.in_process import InProcess
from vocabx.serving.engines.llama_cpp import serving
from vocabx.serving.engines.process import running
from vocabx.serving.engines.programs import find_program
from vocabx.serving.exchange import Served, requests_for
from vocabx.serving.gguf.file import export
from vocabx.tokenizer.codec import Codec


def main(project: Path, program: str | None = None, precision: Precision = "f16", answers: bool = True) -> None:
    layout, options = Layout(project), Serve(engine="llama.cpp", program=program, precision=precision)
    codec = Codec(folder := layout.models / "adapted")
    conversations = [record.conversation for record in Splits(layout.splits).records("test")]
    if answers:
        requests, reference = requests_for(codec, conversations, None), InProcess(folder)
        reference.model.float()
        with serving(Served.of("adapted", folder, requests), options) as engine:
            pairs = zip(reference.answer(requests, 128), engine.answer(requests, 128), strict=True)
        print(f"answers: {sum(a.text == b.text for a, b in pairs)} of {len(requests)} agree")

    with tempfile.TemporaryDirectory() as scratch, httpx.Client(trust_env=False) as client:
        if (file := export(folder, precision, Path(scratch))).name.endswith(".ids-only.gguf"):
            return
        with running([find_program(options), "--model", str(file)], {}, options.start_seconds) as server:
            same = 0
            for (context, answer), (prompt, written) in zip(conversations, codec.examples(conversations), strict=True):
                whole = codec.chat.prompt(context).text + answer + codec.chat.end_token
                same += (
                    client.post(f"{server.url}/tokenize", json={"content": whole}).json()["tokens"] == prompt + written
                )
        print(f"ids: {same} of {len(conversations)} agree")


if __name__ == "__main__":
    typer.run(main)
