"""Where work runs, so that the event loop stays free: short work in threads, long work in processes."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import anyio
import anyio.to_process

from kb.errors import KbError

T = TypeVar("T")


class BusyError(KbError):
    """The service has more work than it accepts."""


class TimeLimitError(KbError):
    """A piece of work was given up."""


class Gate:
    """Admits so many requests at a time, and refuses the rest at once."""

    def __init__(self, size: int, what: str) -> None:
        self._size, self._what, self._inside = size, what, 0

    @contextmanager
    def admit(self) -> Iterator[None]:
        if self._inside >= self._size:
            raise BusyError(f"the service is busy with {self._size} {self._what}; try again shortly")
        self._inside += 1
        try:
            yield
        finally:
            self._inside -= 1


class ThreadLane:
    """For reads of the tables. Each thread uses at most one pooled connection."""

    def __init__(self, threads: int, queue: int, time_limit: float) -> None:
        self._threads, self._time_limit = ThreadPoolExecutor(threads, "kb-service"), time_limit
        self._gate = Gate(threads + queue, "queries")

    async def run(self, function: Callable[[], T]) -> T:
        with self._gate.admit():
            try:
                async with asyncio.timeout(self._time_limit):
                    return await asyncio.get_running_loop().run_in_executor(self._threads, function)
            except TimeoutError:
                raise TimeLimitError(f"the database did not answer within {self._time_limit:g} s") from None

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class ProcessLane:
    """For work of unknown length: a process can be stopped, and has its own interpreter lock."""

    def __init__(self, processes: int, queue: int, time_limit: float) -> None:
        self._turns, self._time_limit = asyncio.Semaphore(processes), time_limit
        self._limiter = anyio.CapacityLimiter(processes)
        self._gate = Gate(processes + queue, "long requests")

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        with self._gate.admit():
            try:
                async with asyncio.timeout(self._time_limit):
                    await self._turns.acquire()
            except TimeoutError:
                raise BusyError(f"no worker was free for {self._time_limit:g} s; try again shortly") from None
            call = partial(anyio.to_process.run_sync, cancellable=True, limiter=self._limiter)
            try:
                await call(id, function)  # starts a worker and imports the function, off the clock
                with anyio.fail_after(self._time_limit):
                    return await call(function, *arguments)
            except TimeoutError:
                raise TimeLimitError(
                    f"stopped at the service's time limit of {self._time_limit:g} s; "
                    "ask for less, or use the `kb` command, which has no limit"
                ) from None
            except anyio.BrokenWorkerProcess:
                raise BusyError("the worker died, perhaps for want of memory; try again shortly") from None
            finally:
                self._turns.release()
