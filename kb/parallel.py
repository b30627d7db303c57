"""The one way to map work over local processes or a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from kb.errors import KbError

Item = TypeVar("Item")
Result = TypeVar("Result")

Progress = Callable[[int, int], None]
"""Called with the number of items done and the total."""

_CHUNKS_AHEAD_PER_WORKER = 8
_cluster: ContextVar[Any] = ContextVar("cluster", default=None)


def available_cores() -> int:
    """The cores that this process may use, which a batch system may have limited."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def on_cluster(address: str) -> Iterator[None]:
    """Within the block, parallel work runs on the Dask scheduler at `address`.

    Its workers need the same protein-kb, and must see input files under the same absolute paths.
    """
    try:
        from dask import config
        from distributed import Client
    except ImportError:
        raise KbError("--scheduler needs Dask: install protein-kb with the extra 'cluster'") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise KbError(f"no Dask scheduler answers at {address} ({error})") from None
    token = _cluster.set(client)
    try:
        # Chains are sent to the workers on purpose: they have no access to the database.
        with config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
            yield
    finally:
        _cluster.reset(token)
        client.close()


def for_workers(path: Path) -> Path:
    """A path that means the same to the workers: those of a cluster have their own working folder."""
    return path if _cluster.get() is None else path.absolute()


def parallel_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    jobs: int | None = None,
    chunk: int = 1,
    progress: Progress | None = None,
) -> Iterator[Result]:
    """Yield `function(item)` in order, from `jobs` processes (default: every core) or from the cluster.

    Workers run only a little ahead of the consumer, so memory does not grow with the number of items.
    """
    chunks = [items[start : start + chunk] for start in range(0, len(items), chunk)]
    jobs = min(jobs or available_cores(), len(chunks))
    results: Iterator[Result]
    if (client := _cluster.get()) is not None:
        results = _on_dask(function, chunks, client)
    else:
        results = map(function, items) if jobs <= 1 else _in_processes(function, chunks, jobs)
    for done, result in enumerate(results, start=1):
        if progress:
            progress(done, len(items))
        yield result


def threaded_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """For short work that releases the interpreter's lock, and that may itself run in a worker process."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), ThreadPoolExecutor(min(available_cores(), 4)) as pool:
        return list(pool.map(function, items))


def _in_order(
    submit: Callable[..., Any], function: Callable[[Item], Result], chunks: list[Sequence[Item]], workers: int
) -> Iterator[Result]:
    pending: deque[Any] = deque()
    for items in chunks:
        pending.append(submit(_map_chunk, function, items))
        if len(pending) >= workers * _CHUNKS_AHEAD_PER_WORKER:
            yield from pending.popleft().result()
    while pending:
        yield from pending.popleft().result()


def _in_processes(
    function: Callable[[Item], Result], chunks: list[Sequence[Item]], jobs: int
) -> Iterator[Result]:
    # Forked workers inherit the imports and compiled kernels; macOS cannot fork safely.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(jobs, mp_context=context, initializer=_prepare_worker)
    try:
        yield from _in_order(pool.submit, function, chunks, jobs)
    except BrokenProcessPool:
        raise KbError("a worker process died, perhaps for lack of memory; try fewer --jobs") from None
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _on_dask(
    function: Callable[[Item], Result], chunks: list[Sequence[Item]], client: Any
) -> Iterator[Result]:
    """The scheduler gives a lost worker's chunks to another; they only compute, so nothing counts twice."""
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    try:
        # A batch system may start its workers later, so their present number is only a floor.
        workers = max(sum(client.nthreads().values()), 16)
        yield from _in_order(partial(client.submit, pure=False), function, chunks, workers)
    except KilledWorker:
        raise KbError("one piece of work killed several Dask workers, perhaps for lack of memory") from None
    except (CancelledError, CommClosedError):
        raise KbError("the connection to the Dask scheduler was lost") from None


def _map_chunk(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [function(item) for item in items]


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """An orphan would wait for ever, and hold on to the database connections that it inherited."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
