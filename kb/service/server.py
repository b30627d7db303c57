"""Running the application under uvicorn."""

import socket
from collections.abc import Callable
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from kb.errors import InputError, StoreError
from kb.service.app import create_app
from kb.service.settings import MAX_CONNECTIONS, MAX_HEAD_BYTES, Settings


class _BoundedProtocol(HttpToolsProtocol):
    """uvicorn's fast parser would gather a URL or header of any length."""

    _unparsed = 0
    """Bytes received since the end of a head or a piece of body."""

    def data_received(self, data: Any) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The URL and headers are over the limit of {MAX_HEAD_BYTES >> 10} kB.")

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)


def serve(
    settings: Settings,
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    access_log: bool = False,
    announce: Callable[[str], None] = print,
) -> None:
    """Serve until interrupted. `announce` gets a line with the address; port 0 takes any free one."""
    with settings.open() as knowledge:
        try:
            what = str(knowledge.status())
        except StoreError as error:
            if not knowledge.is_empty():
                raise
            what = f"nothing yet: {error}"
    app = create_app(settings)
    with listen(host, port) as listener:
        announce(f"Serving {what}\nat {address_of(listener)} (Ctrl-C stops it)")
        run(app, listener, access_log=access_log)


def listen(host: str, port: int) -> socket.socket:
    if not host.strip():
        raise InputError("the host is empty; to listen on every interface, give 0.0.0.0")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(f"cannot listen on {host}, port {port}: {reason}; see --host and --port") from None


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def run(app: ASGIApp, listener: socket.socket, *, access_log: bool = False) -> None:
    config = uvicorn.Config(
        app,
        http=_BoundedProtocol,
        ws="none",
        log_level="info" if access_log else "warning",
        access_log=access_log,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=5,
        proxy_headers=access_log,  # only the log uses the client's address
        server_header=False,
    )
    uvicorn.Server(config).run([listener])
