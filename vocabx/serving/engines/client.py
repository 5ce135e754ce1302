"""Keep a chosen number of requests under way at an HTTP server, with deadlines and bounded retries."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import httpx

from vocabx.common.errors import VocabxError
from vocabx.serving.engines.process import Server
from vocabx.serving.exchange import Reply, Request

RETRY_WAITS = (0.5, 2.0)  # seconds
MAX_RETRY_AFTER = 30
MAX_FAILURES_IN_A_ROW = 3
PASSING_STATUSES = (408, 429, *range(500, 600))
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")  # which a proxy cannot reach
# What reading a reply of the wrong shape raises.
NONSENSE = (ValueError, LookupError, TypeError, AttributeError, OverflowError)

Ask = Callable[[httpx.AsyncClient, Request], Awaitable[Reply]]


@dataclass
class HttpEngine:
    ask: Ask
    # One for each request under way. A shared pool looks through all of its connections for every request.
    clients: Sequence[httpx.AsyncClient]
    runner: asyncio.Runner
    timeout: float
    server: Server | None
    wake: Callable[[], bool] | None = None  # tells whether the server was asleep
    last: Sequence[Request] = ()
    failures_in_a_row: int = 0

    def ready(self) -> None:
        """Sleep empties the prefix cache, so the last request is sent again."""
        if self.wake and self.wake():
            self.runner.run(self._answer(self.last, 1))

    def answer(self, requests: Sequence[Request], concurrency: int) -> list[Reply]:
        self.ready()
        self.last = requests[-1:]
        return self.runner.run(self._answer(requests, concurrency))

    async def _answer(self, requests: Sequence[Request], concurrency: int) -> list[Reply]:
        replies: dict[int, Reply] = {}
        queue = iter(enumerate(requests))

        async def work(client: httpx.AsyncClient) -> None:
            for number, request in queue:
                replies[number] = await self._with_retries(client, request)

        try:
            async with asyncio.TaskGroup() as workers:
                for client in self.clients[:concurrency]:
                    workers.create_task(work(client))
        except* VocabxError as errors:
            raise errors.exceptions[0] from None
        return [replies[number] for number in range(len(requests))]

    async def _with_retries(self, client: httpx.AsyncClient, request: Request) -> Reply:
        started = time.perf_counter()
        for retries, wait in enumerate((*RETRY_WAITS, None)):
            attempt = time.perf_counter()
            try:
                async with asyncio.timeout(self.timeout):
                    reply = await self.ask(client, request)
                self.failures_in_a_row = 0
                seconds = time.perf_counter() - attempt
                return replace(reply, seconds=seconds, lost_seconds=attempt - started, retries=retries)
            except httpx.HTTPStatusError as error:
                failure, wait = self._refusal(error.response, wait)
            except TimeoutError:
                failure = f"no answer in {self.timeout:g} s (serve.timeout_seconds)"
            except httpx.HTTPError as error:
                failure = f"the connection failed ({type(error).__name__})"
            except NONSENSE as error:
                failure = f"the reply is not a completion ({type(error).__name__}: {str(error)[:200]})"
            if self.server:
                self.server.require_alive()
            if wait is None:
                break
            await asyncio.sleep(wait)
        self.failures_in_a_row += 1
        if self.failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            raise VocabxError(
                f"{client.base_url} failed {MAX_FAILURES_IN_A_ROW} requests in a row, the last with: {failure}"
            )
        return Reply(failure=failure, lost_seconds=time.perf_counter() - started, retries=retries)

    def _refusal(self, response: httpx.Response, wait: float | None) -> tuple[str, float | None]:
        """What went wrong, and how long to wait before the next try; None if there is to be none."""
        if response.status_code in (401, 403):  # its text may quote the key
            url = self.clients[0].base_url
            raise VocabxError(f"{url} answers {response.status_code}; put its key in OPENAI_API_KEY")
        failure = f"status {response.status_code}, {response.text[:200]!r}"
        if wait is None or response.status_code not in PASSING_STATUSES:
            return failure, None
        asked = response.headers.get("retry-after", "")
        return failure, min(int(asked), MAX_RETRY_AFTER) if asked.isdecimal() else wait


@contextmanager
def connected(
    ask: Ask, target: str | Server, slots: int, timeout: float, key: str | None = None, *, path: str = ""
) -> Iterator[HttpEngine]:
    server = target if isinstance(target, Server) else None
    url = httpx.URL((target if isinstance(target, str) else target.url) + path)
    connect = partial(
        httpx.AsyncClient,
        base_url=url,
        verify=httpx.create_ssl_context(),  # once, as it is slow
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=None,  # each attempt has one deadline, which a trickle of bytes cannot put off
        limits=httpx.Limits(keepalive_expiry=2),
        trust_env=url.host not in LOOPBACK_HOSTS,
    )
    clients = [connect() for _ in range(slots)]
    with asyncio.Runner() as runner:
        try:
            yield HttpEngine(ask, clients, runner, timeout, server)
        finally:
            for client in clients:
                runner.run(client.aclose())
