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


def map_shards(
    function: Callable[[Shared, Shard], Result], shared: Shared, shards: Iterable[Shard]
) -> Iterator[Result]:
    """`function(shared, shard)` for each shard. `shared` travels to each worker once."""
    ray_address = os.environ.get("VOCABX_RAY_ADDRESS")
    if ray_address:
        yield from _map_on_ray(ray_address, function, shared, shards)
        return
    # Look ahead, so as to start no more workers than there are shards.
    remaining = iter(shards)
    first_shards = list(islice(remaining, _max_workers()))
    all_shards = chain(first_shards, remaining)
    if len(first_shards) > 1:
        yield from _map_in_processes(len(first_shards), function, shared, all_shards)
    else:
        yield from (function(shared, shard) for shard in all_shards)


def _max_workers() -> int:
    setting = os.environ.get("VOCABX_WORKERS")
    if not setting:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not setting.isdecimal() or int(setting) < 1:
        raise VocabxError(f"VOCABX_WORKERS is {setting!r}; set it to a number of processes, or unset it")
    return int(setting)


def _map_in_processes(
    num_workers: int, function: Callable[[Shared, Shard], Result], shared: Shared, shards: Iterable[Shard]
) -> Iterator[Result]:
    # A fork would inherit the locks of Polars' threads, and multiprocessing's spawn runs the caller's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    warnings.filterwarnings("ignore", "A worker stopped while")  # loky replaces one that has grown, and loses nothing
    with ProcessPoolExecutor(num_workers, initializer=_init_worker, initargs=(shared,)) as pool:
        yield from _results_in_order(lambda shard: pool.submit(_call_in_worker, function, shard), shards, num_workers)


def _init_worker(shared: Any) -> None:
    global _shared_in_worker
    _shared_in_worker = shared


def _call_in_worker(function: Callable[[Any, Shard], Result], shard: Shard) -> Result:
    return function(_shared_in_worker, shard)


def _map_on_ray(
    address: str, function: Callable[[Shared, Shard], Result], shared: Shared, shards: Iterable[Shard]
) -> Iterator[Result]:
    try:
        import ray
    except ImportError:
        raise VocabxError('VOCABX_RAY_ADDRESS needs Ray; in the vocabx folder run: pip install ".[ray]"') from None
    try:
        ray.init(address, ignore_reinit_error=True, logging_level="ERROR")
    except (ConnectionError, ValueError) as error:
        raise VocabxError(f"no Ray cluster answers at {address} ({error}); check VOCABX_RAY_ADDRESS") from None
    task = ray.remote(function)
    shared_ref = ray.put(shared)
    try:
        num_workers = int(ray.cluster_resources().get("CPU", 1))
        yield from _results_in_order(lambda shard: task.remote(shared_ref, shard).future(), shards, num_workers)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None


def _results_in_order(
    submit: Callable[[Shard], Future[Result]], shards: Iterable[Shard], num_workers: int
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    for shard in shards:
        pending.append(submit(shard))
        if len(pending) > num_workers:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
