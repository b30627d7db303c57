"""The one way to map work over processes."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from kb.errors import KbError

Item = TypeVar("Item")
Result = TypeVar("Result")

Progress = Callable[[int, int], None]
"""Called with the number of items done and the total."""

_CHUNKS_AHEAD_PER_WORKER = 8


def available_cores() -> int:
    """The cores that this process may use, which a batch system may have limited."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def parallel_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    jobs: int | None = None,
    chunk: int = 1,
    progress: Progress | None = None,
) -> Iterator[Result]:
    """Yield `function(item)` in order, from `jobs` processes (default: every core).

    Workers run only a little ahead of the consumer, so memory does not grow with the number of items.
    """
    chunks = [items[start : start + chunk] for start in range(0, len(items), chunk)]
    jobs = min(jobs or available_cores(), len(chunks))
    results = map(function, items) if jobs <= 1 else _in_processes(function, chunks, jobs)
    for done, result in enumerate(results, start=1):
        if progress:
            progress(done, len(items))
        yield result


def _in_processes(
    function: Callable[[Item], Result], chunks: list[Sequence[Item]], jobs: int
) -> Iterator[Result]:
    # Forked workers inherit the imports and compiled kernels; macOS cannot fork safely.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(jobs, mp_context=context, initializer=_prepare_worker)
    pending: deque[Future[list[Result]]] = deque()
    try:
        for items in chunks:
            pending.append(pool.submit(_map_chunk, function, items))
            if len(pending) >= jobs * _CHUNKS_AHEAD_PER_WORKER:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    except BrokenProcessPool:
        raise KbError("a worker process died, perhaps for lack of memory; try fewer --jobs") from None
    finally:
        if pending:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
        pool.shutdown(cancel_futures=True)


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
