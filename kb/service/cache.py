"""Answers that are kept until the set changes."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass, field

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kb.errors import KbError
from kb.service.responses import CHECKSUM_HEADER, error_response
from kb.service.source import Source
from kb.statistics.status import Status

_Key = tuple[str, bytes]
_ENTRY_BYTES = 1000
"""What an entry costs besides its URL and body."""


@dataclass(frozen=True)
class _Answer:
    start: Message
    body: bytes


@dataclass
class _Answers:
    """For one state of the set. The least recently used come first."""

    status: Status | None = None
    kept: OrderedDict[_Key, _Answer] = field(default_factory=OrderedDict)
    under_way: dict[_Key, asyncio.Task[_Answer]] = field(default_factory=dict)
    size: int = 0

    def keep(self, key: _Key, answer: _Answer, capacity: int) -> None:
        if _size(key, answer) <= capacity // 16:
            self.kept[key] = answer
            self.size += _size(key, answer)
            while self.size > capacity:
                self.size -= _size(*self.kept.popitem(last=False))


def _size(key: _Key, answer: _Answer) -> int:
    return len(key[1]) + len(answer.body) + _ENTRY_BYTES


class AnswerCache:
    """Middleware for GET requests under `prefix`. Equal requests that come together are computed once.

    It comes before FastAPI's routing and validation, which would be most of a repeated request's cost.
    """

    def __init__(self, app: ASGIApp, source: Source, prefix: str, capacity: int = 128 << 20) -> None:
        self._app, self._source, self._prefix, self._capacity = app, source, prefix, capacity
        self._answers = _Answers()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "GET" or not scope["path"].startswith(self._prefix):
            return await self._app(scope, receive, send)
        try:
            status = await self._source.status()
        except KbError as error:
            return await error_response(error)(scope, receive, send)
        if status is not self._answers.status:
            self._answers = _Answers(status)
        answers, key = self._answers, (scope["path"], scope["query_string"])
        if answer := answers.kept.get(key):
            answers.kept.move_to_end(key)
        else:
            if key not in answers.under_way:
                compute = self._compute(answers, key, status.checksum, scope, receive)
                answers.under_way[key] = asyncio.create_task(compute)
            answer = await asyncio.shield(answers.under_way[key])
        await send(answer.start)
        await send({"type": "http.response.body", "body": answer.body})

    async def _compute(
        self, answers: _Answers, key: _Key, checksum: str, scope: Scope, receive: Receive
    ) -> _Answer:
        messages: list[Message] = []

        async def collect(message: Message) -> None:
            messages.append(message)

        try:
            await self._app(scope, receive, collect)
        finally:
            del answers.under_way[key]
        answer = _Answer(messages[0], b"".join(message["body"] for message in messages[1:]))
        # An error has no checksum, and an answer that a load overtook has another.
        if (CHECKSUM_HEADER.encode(), checksum.encode()) in answer.start["headers"]:
            answers.keep(key, answer, self._capacity)
        return answer
