"""The set that a service follows."""

import asyncio
from dataclasses import replace

from kb.errors import KbError, StoreError
from kb.service.lanes import ThreadLane
from kb.service.settings import Settings
from kb.statistics.status import Status
from kb.store.location import BUNDLED, named_database, own_database

_PATIENCE = 1.0
"""Seconds. A loader locks an SQLite file while it commits, and until then the last status still holds."""


class Source:
    """Gives each request a status that was read after it came. Requests that come together share a read."""

    def __init__(self, settings: Settings) -> None:
        self.knowledge = settings.open()
        self.settings = settings
        """Names the database in use, so that a worker opens the same one."""
        self._awaits_own_database = False
        if named_database(settings.db) is None:
            self.settings = replace(settings, db=self.knowledge.status().source)
            self._awaits_own_database = self.settings.db == BUNDLED
        self._lane = ThreadLane(1, 0, settings.time_limit)
        self._latest: Status | KbError | None = None
        self._waiting: list[asyncio.Future[None]] = []
        self._reader: asyncio.Task[None] | None = None
        self._is_locked_out = False

    def close(self) -> None:
        self._lane.close()
        self.knowledge.close()

    async def status(self) -> Status:
        if not self._is_locked_out:
            turn = asyncio.get_running_loop().create_future()
            self._waiting.append(turn)
            self._reader = self._reader or asyncio.create_task(self._read_for_all())
            await turn
        if isinstance(self._latest, Status):
            return self._latest
        raise StoreError(str(self._latest))

    async def _read_for_all(self) -> None:
        try:
            while self._waiting:
                served, self._waiting = self._waiting, []
                timer = asyncio.get_running_loop().call_later(_PATIENCE, self._stop_waiting, served)
                try:
                    status = await self._lane.run(self._read)
                    if status != self._latest:  # the same object while unchanged, for a quick comparison
                        self._latest = status
                except Exception as error:  # whatever it is, the waiting requests must hear of it
                    self._latest = StoreError(str(error))
                timer.cancel()
                self._is_locked_out = False
                _release(served)
        finally:
            self._reader = None

    def _stop_waiting(self, served: list[asyncio.Future[None]]) -> None:
        if self._latest is not None:
            self._is_locked_out = True
            _release(served + self._waiting)

    def _read(self) -> Status:
        if self._awaits_own_database and own_database().exists():
            own = replace(self.settings, db=str(own_database()))
            knowledge = own.open()
            try:
                knowledge.status()
            except StoreError:
                knowledge.close()
            else:
                self.knowledge, self.settings, self._awaits_own_database = knowledge, own, False
        return self.knowledge.status()


def _release(turns: list[asyncio.Future[None]]) -> None:
    for turn in turns:
        if not turn.done():
            turn.set_result(None)
