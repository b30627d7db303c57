"""The endpoints."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError

from kb.errors import KbError, StoreError
from kb.formats.exports import BOUNDS_FORMATS, POTENTIAL_FORMATS
from kb.service import jobs, models
from kb.service.cache import AnswerCache
from kb.service.guards import Guard, read_body, while_connected
from kb.service.lanes import Gate, ProcessLane, ThreadLane
from kb.service.responses import error_response, json_response, refusal
from kb.service.settings import MAX_RESIDUES, MAX_UPLOADS, Settings
from kb.service.source import Source
from kb.statistics.distance_type import MAX_ON_DEMAND_SEPARATION, DistanceType
from kb.statistics.status import Status
from kb.structure.chemistry import AMINO_ACIDS, HEAVY_ATOMS

API = "/api/v1"
_STATIC = Path(__file__).with_name("static")
_THREADS, _QUEUE = 4, 256
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    code: {"model": models.Problem, "description": description}
    for code, description in {
        408: "The body did not arrive in time.",
        409: "The set cannot answer this: it is too small, or has no stored chains.",
        413: "The body is too large.",
        414: "The URL is too long.",
        422: "The parameters or the input cannot be used.",
        503: "The service is busy, or the database is down or empty. Try again after Retry-After seconds.",
        504: "The work was stopped at the time limit.",
    }.items()
}
_FILE = {"schema": {"type": "string", "format": "binary"}}
_DOWNLOAD: dict[str, Any] = {
    "response_class": Response,
    "responses": {
        200: {
            "description": "The file, or a zip archive if the format has several.",
            "content": {"text/plain": _FILE, "application/zip": _FILE},
            "headers": {
                name: {"description": description, "schema": {"type": "string"}}
                for name, description in {
                    "KB-Checksum": "Of the statistics used.",
                    "KB-Distances": "How many distances are restrained.",
                    "KB-Instructions": "A JSON list: the lines that bring the file into a run.",
                    "KB-Warnings": "A JSON list.",
                }.items()
            },
        }
    },
}
_UPLOAD: dict[str, Any] = _DOWNLOAD | {
    "description": "The body is a PDB, mmCIF or FASTA file, which may be gzipped. Nothing is kept.",
    "openapi_extra": {"requestBody": {"required": True, "content": {"application/octet-stream": _FILE}}},
}


def create_app(settings: Settings) -> FastAPI:
    """The ASGI application. It answers 503 for as long as the database is down or empty."""
    source = Source(settings)
    threads = ThreadLane(_THREADS, _QUEUE, settings.time_limit)
    processes = ProcessLane(settings.jobs, settings.queue, settings.time_limit)
    uploads = Gate(MAX_UPLOADS, "uploads")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        threads.close()
        source.close()

    app = FastAPI(
        title="protein-kb",
        summary="Distance and contact statistics from X-ray structures. Read-only.",
        version=metadata.version("protein-kb"),
        responses=_PROBLEMS,
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's own pages load scripts from other sites.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.add_exception_handler(KbError, _kb_error)
    app.add_exception_handler(RequestValidationError, _parameter_error)
    app.add_middleware(AnswerCache, source=source, prefix=API)
    app.add_middleware(Guard)

    parameters = {"parameters": models.DistributionQuery.openapi_parameters()}

    @app.get(f"{API}/distribution", response_model=models.Distribution, openapi_extra=parameters)
    async def distribution(request: Request) -> Response:
        """One distance's histogram, bounds and potential, as `kb query --json` gives them."""
        # FastAPI's own reading of these parameters takes nearly as long as the query.
        try:
            query = models.DistributionQuery.model_validate(dict(request.query_params))
        except ValidationError as error:
            return await _parameter_error(request, error)
        kind = query.first, query.second, query.via, query.separation, query.ss
        if not query.non_local and DistanceType.parse(*kind).is_tabulated:
            return await threads.run(partial(jobs.distribution, source.knowledge, query))
        return await processes.run(jobs.measured_distribution, source.settings, query)

    @app.get("/health", response_model=models.Health)
    async def health() -> Response:
        """Whether the database answers. Until the first load the status is `empty`."""
        try:
            await source.status()
        except StoreError:
            if await threads.run(source.knowledge.is_empty):
                return json_response({"status": "empty"})
            raise
        return json_response({"status": "ok"})

    @app.get(f"{API}/status", response_model=Status)
    async def status() -> Response:
        """The size, selection criteria and checksum of the set."""
        current = await source.status()
        return json_response(current, current)

    @app.get(f"{API}/choices")
    async def choices() -> models.Choices:
        """The residues, atoms and formats that can be asked for."""
        return models.Choices(
            atoms=dict(zip(AMINO_ACIDS, map(list, HEAVY_ATOMS), strict=False)),
            formats={"bounds": list(BOUNDS_FORMATS), "potentials": list(POTENTIAL_FORMATS)},
            max_separation=MAX_ON_DEMAND_SEPARATION,
            max_residues=MAX_RESIDUES,
        )

    async def download(query: models.DownloadQuery, content: bytes) -> Response:
        with tempfile.TemporaryDirectory(prefix="kb-service-") as folder:
            return await processes.run(jobs.download, source.settings, query, content, Path(folder))

    async def download_for_body(query: models.DownloadQuery, request: Request) -> Response:
        with uploads.admit():
            content = await read_body(request, settings.time_limit)
            await source.status()
            return await while_connected(request, download(query, content))

    @app.get(f"{API}/bounds", **_DOWNLOAD)
    async def bounds_for_sequence(query: Annotated[models.SequenceBoundsQuery, Query()]) -> Response:
        """Limits on the distances between nearby residues, as `kb export bounds` writes them."""
        return await download(query, query.sequence.encode())

    @app.post(f"{API}/bounds", **_UPLOAD)
    async def bounds_for_file(query: Annotated[models.BoundsQuery, Query()], request: Request) -> Response:
        return await download_for_body(query, request)

    @app.get(f"{API}/potentials", **_DOWNLOAD)
    async def potentials_for_sequence(query: Annotated[models.SequencePotentialsQuery, Query()]) -> Response:
        """Mean-force potentials between nearby residues, as `kb export potentials` writes them."""
        return await download(query, query.sequence.encode())

    @app.post(f"{API}/potentials", **_UPLOAD)
    async def potentials_for_file(
        query: Annotated[models.PotentialsQuery, Query()], request: Request
    ) -> Response:
        return await download_for_body(query, request)

    @app.get(f"{API}/contacts/laws", response_model=models.Laws)
    async def contact_laws(query: Annotated[models.ContactQuery, Query()]) -> Response:
        """The total (P), per-residue (R) and separation (S) laws, and the observations behind them."""
        return await processes.run(jobs.contact_laws, source.settings, query.definition)

    @app.get(f"{API}/contacts/potential", response_model=models.ContactPotential)
    async def contact_potential(query: Annotated[models.ContactQuery, Query()]) -> Response:
        """The energy of a contact between each two residue types."""
        return await processes.run(jobs.contact_potential, source.settings, query.definition)

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_STATIC / "index.html")

    app.mount("/static", StaticFiles(directory=_STATIC))
    return app


async def _kb_error(_: Request, error: Exception) -> Response:
    return error_response(error)


async def _parameter_error(_: Request, error: Any) -> Response:
    causes = (
        f"{item['loc'][-1]}: {'no such parameter' if item['type'] == 'extra_forbidden' else item['msg']}"
        for item in error.errors()
    )
    return refusal(422, "; ".join(causes))
