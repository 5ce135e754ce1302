"""In a finished project: sent plain chats, does stock llama.cpp answer as transformers does in 32 bits?

With --schema, also: how many tokens do the answers take under a JSON schema, and without?
"""

import json
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any

import httpx
import typer

from vocabx.config.layout import ADAPTED, Layout
from vocabx.config.sections.serving import Precision, Serve
from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.splits import Splits
from vocabx.serving.engines.in_process import InProcess
from vocabx.serving.engines.process import running
from vocabx.serving.engines.programs import find_program
from vocabx.serving.exchange import Request, requests_for
from vocabx.serving.gguf.file import export

SLOTS = 16
POSITIONS = 512
BATCH = 128
MULTI_TURN_SHARE = 0.25


def _after_a_turn(conversation: Conversation, earlier: Conversation) -> Conversation:
    turns = earlier.context[-1], Message("assistant", earlier.answer)
    return conversation._replace(context=(*conversation.context[:-1], *turns, conversation.context[-1]))


def _ask(url: str, requests: Sequence[Request], **more: Any) -> list[tuple[str, int]]:
    def answer(request: Request) -> tuple[str, int]:
        messages = [{"role": turn.role, "content": turn.content} for turn in request.context]
        body = {"messages": messages, "temperature": 0, "max_tokens": request.max_tokens, **more}
        reply = client.post(f"{url}/v1/chat/completions", json=body).raise_for_status().json()
        return reply["choices"][0]["message"]["content"], reply["usage"]["completion_tokens"]

    with httpx.Client(trust_env=False, timeout=None) as client, ThreadPoolExecutor(SLOTS) as pool:
        return list(pool.map(answer, requests))


def main(
    project: Path,
    program: str | None = None,
    precision: Precision = "f16",
    requests: int | None = None,
    schema: Path | None = None,
    threads: int = -1,
) -> None:
    layout = Layout(project)
    options = Serve(engine="llama.cpp", program=program)
    folder = layout.models / ADAPTED
    reference = InProcess(folder)
    reference.model.float()
    logged = [record.conversation for record in Splits(layout.splits).records("test", requests)]
    chats = [_after_a_turn(logged[index], logged[index - 1]) for index in range(int(MULTI_TURN_SHARE * len(logged)))]
    kinds = {"as logged": logged, "after an earlier turn": chats}
    asked = {kind: requests_for(reference.codec, conversations, None) for kind, conversations in kinds.items()}
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        command = [find_program(options), "--model", str(export(folder, precision, Path(scratch), program))]
        command += ["--parallel", str(SLOTS), "--ctx-size", str(SLOTS * POSITIONS), "--threads", str(threads)]
        with running(command, {}, options.start_seconds) as server:
            given = {kind: _ask(server.url, sent) for kind, sent in asked.items()}
            if schema:
                form = {"type": "json_schema", "json_schema": {"schema": json.loads(schema.read_bytes())}}
                free = given["as logged"]
                bound = _ask(server.url, asked["as logged"], response_format=form)
                tokens = (fmean(count for _, count in replies) for replies in (bound, free))
                print("tokens an answer: {:.2f} under the schema, {:.2f} without".format(*tokens))
                print(f"under the schema: {sum(a[0] == b[0] for a, b in zip(bound, free, strict=True))} are the same")
    for kind, sent in asked.items():
        pairs = zip(reference.answer(sent, BATCH), given[kind], strict=True)
        print(f"{kind}: {sum(wanted.text == text for wanted, (text, _) in pairs)} of {len(sent)} agree")


if __name__ == "__main__":
    typer.run(main)
