"""Results and errors as HTTP responses."""

from typing import Any

from pydantic_core import to_json
from starlette.responses import Response

from kb.errors import InputError, KbError
from kb.service.lanes import TimeLimitError
from kb.statistics.status import Status
from kb.store.knowledge_base import UnfitSetError

CHECKSUM_HEADER = "kb-checksum"
_STATUS_CODES = {InputError: 422, UnfitSetError: 409, TimeLimitError: 504, KbError: 503}


def json_response(value: Any, statistics: Status | None = None, code: int = 200) -> Response:
    """Dataclasses and arrays as in the command's `--json`: a number that is not finite becomes null."""
    body = to_json(value, inf_nan_mode="null", fallback=lambda array: array.tolist())
    headers = {CHECKSUM_HEADER: statistics.checksum} if statistics else None
    return Response(body, code, headers, "application/json")


def refusal(code: int, message: str) -> Response:
    response = json_response({"detail": message.encode(errors="replace").decode()}, code=code)
    if code == 503:
        response.headers["retry-after"] = "2"
    return response


def error_response(error: Exception) -> Response:
    return refusal(next(code for kind, code in _STATUS_CODES.items() if isinstance(error, kind)), str(error))
