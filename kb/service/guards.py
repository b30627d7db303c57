"""Limits on what a request may cost, and the headers that every response gets."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kb.service.responses import refusal
from kb.service.settings import MAX_BODY_BYTES, MAX_URL_BYTES

_TOO_LARGE = (
    f"the request's body is over the limit of {MAX_BODY_BYTES >> 20} MB; gzip the file, or use `kb export`"
)
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; object-src 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-cache"),
]


class Guard:
    """Middleware that refuses a request by its stated size, before any of its body is read."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        def send_with_headers(message: Message) -> Awaitable[None]:
            return send(
                {**message, "headers": message["headers"] + _HEADERS} if "status" in message else message
            )

        app = self._app
        if len(scope["path"]) + len(scope["query_string"]) > MAX_URL_BYTES:
            app = refusal(
                414, f"the URL is over the limit of {MAX_URL_BYTES >> 10} kB; POST a long input as a file"
            )
        elif repeated := _repeated_parameter(scope["query_string"]):
            app = refusal(422, f"{repeated}: given more than once; divide a list by commas")
        for name, value in scope["headers"]:
            if name == b"content-length" and int(value) > MAX_BODY_BYTES:
                app = refusal(413, _TOO_LARGE)
        await app(scope, receive, send_with_headers)


def _repeated_parameter(query: bytes) -> str | None:
    """The framework would keep the last value, and so answer another question."""
    seen = set()
    for part in query.split(b"&"):
        if (name := part.partition(b"=")[0]) in seen and name:
            return name[:40].decode("latin-1")
        seen.add(name)
    return None


async def read_body(request: Request, time_limit: float) -> bytes:
    """A chunked body states no size, so it is counted as it comes."""
    body = bytearray()
    try:
        async with asyncio.timeout(time_limit):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise HTTPException(413, _TOO_LARGE)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"the request's body did not arrive within {time_limit:g} s") from None
    return bytes(body)


async def while_connected(request: Request, work: Coroutine[Any, Any, Response]) -> Response:
    """Give up the work if the client leaves, as the page does at each edit. The body must have been read."""
    task, departure = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        done, _ = await asyncio.wait([task, departure], return_when=asyncio.FIRST_COMPLETED)
    finally:
        task.cancel()
        departure.cancel()
        await asyncio.wait([task])
    return task.result() if task in done else refusal(408, "the client has left")
