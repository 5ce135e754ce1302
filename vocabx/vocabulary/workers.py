"""Map a function over shards, in this process, in local ones or on a Ray cluster.

Results come in the order of the shards whoever made them, and few shards are in flight at once. The choice is
made by the environment, not by params, because it does not change the result.
"""

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import chain, islice
from typing import Any, TypeVar

from vocabx.common.errors import VocabxError

Shared = TypeVar("Shared")
Shard = TypeVar("Shard")
Result = TypeVar("Result")

_shared_in_worker: Any = None


def map_shards(work: Callable[[Shared, Shard], Result], shared: Shared, shards: Iterable[Shard]) -> Iterator[Result]:
    """`work(shared, shard)` for each shard. `shared` travels to each worker once."""
    if address := os.environ.get("VOCABX_RAY_ADDRESS"):
        yield from _on_ray(address, work, shared, shards)
        return
    remaining = iter(shards)
    firsts = list(islice(remaining, _worker_count()))
    if len(firsts) < 2:
        yield from (work(shared, shard) for shard in chain(firsts, remaining))
        return
    # A fork would inherit the locks of Polars' threads, and multiprocessing's spawn runs the caller's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    warnings.filterwarnings("ignore", "A worker stopped while")  # loky replaces one that has grown, and loses nothing
    with ProcessPoolExecutor(len(firsts), initializer=_receive, initargs=(shared,)) as pool:
        yield from _in_order(lambda shard: pool.submit(_work, work, shard), chain(firsts, remaining), len(firsts))


def _worker_count() -> int:
    setting = os.environ.get("VOCABX_WORKERS")
    if not setting:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not setting.isdecimal() or int(setting) < 1:
        raise VocabxError(f"VOCABX_WORKERS is {setting!r}; set it to a number of processes, or unset it")
    return int(setting)


def _receive(shared: Any) -> None:
    global _shared_in_worker
    _shared_in_worker = shared


def _work(work: Callable[[Any, Shard], Result], shard: Shard) -> Result:
    return work(_shared_in_worker, shard)


def _in_order(submit: Callable[[Shard], Future[Result]], shards: Iterable[Shard], workers: int) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    for shard in shards:
        pending.append(submit(shard))
        if len(pending) > workers:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _on_ray(
    address: str, work: Callable[[Shared, Shard], Result], shared: Shared, shards: Iterable[Shard]
) -> Iterator[Result]:
    try:
        import ray
    except ImportError:
        raise VocabxError('VOCABX_RAY_ADDRESS needs Ray; in the vocabx folder run: pip install ".[ray]"') from None
    try:
        ray.init(address, ignore_reinit_error=True, logging_level="ERROR")
    except (ConnectionError, ValueError) as error:
        raise VocabxError(f"no Ray cluster answers at {address} ({error}); check VOCABX_RAY_ADDRESS") from None
    task, reference = ray.remote(work), ray.put(shared)
    try:
        workers = int(ray.cluster_resources().get("CPU", 1))
        yield from _in_order(lambda shard: task.remote(reference, shard).future(), shards, workers)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
