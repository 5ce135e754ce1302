"""The most that the load client can send: requests a second against a server that answers at once."""

import asyncio
import json
import multiprocessing
import re
import socket
from pathlib import Path

import typer

from vocabx.corpus.conversation import Conversation, Message
from vocabx.evaluation.timing import timed
from vocabx.serving.engines.client import connected
from vocabx.serving.engines.openai_api import Completions
from vocabx.serving.exchange import requests_for
from vocabx.tokenizer.codec import Codec

CHOICE = {"message": {"content": "yes"}, "finish_reason": "stop"}
BODY = json.dumps({"choices": [CHOICE], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}).encode()
REPLY = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
LEVELS = (1, 16, 32, 64, 256)


class _AtOnce(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport
        self.pending = b""

    def data_received(self, data: bytes) -> None:
        self.pending += data
        head, _, body = self.pending.partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: (\d+)", head)
        if length and len(body) == int(length[1]):
            self.pending = b""
            self.transport.write(REPLY)  # type: ignore[attr-defined]


def _serve(listener: socket.socket) -> None:
    async def forever() -> None:
        server = await asyncio.get_running_loop().create_server(_AtOnce, sock=listener, backlog=max(LEVELS))
        await server.serve_forever()

    asyncio.run(forever())


def main(model: Path, requests: int = 2048) -> None:
    """MODEL is a folder with a chat template."""
    codec = Codec(model)
    listener = socket.create_server(("127.0.0.1", 0), backlog=max(LEVELS))
    multiprocessing.Process(target=_serve, args=(listener,), daemon=True).start()
    sent = requests_for(codec, [Conversation((Message("user", "Is it late?"),), "yes")], None) * requests
    ask = Completions(codec, "any", send_ids=False, stream=False)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    for level in LEVELS:
        with connected(ask, url, level, 60) as engine:
            engine.answer(sent[:level], level)
            result = timed(engine, sent, level)
        print(f"{level} at once: {sum(reply.ended for reply in result.replies) / result.seconds:,.0f} a second")


if __name__ == "__main__":
    typer.run(main)
