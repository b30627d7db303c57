"""The service on a database that changes, stalls and restarts."""

import asyncio
import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import psycopg
import pytest
from fastapi import Request
from fastapi.testclient import TestClient
from postgres_server import Cluster, NoServerError, scratch_database
from running_service import missing

from kb.errors import StoreError
from kb.service import jobs
from kb.service.app import create_app
from kb.service.cache import _Answer, _Answers
from kb.service.guards import while_connected
from kb.service.lanes import BusyError, ProcessLane, TimeLimitError
from kb.service.settings import Settings
from kb.store.database import Database
from kb.store.knowledge_base import KnowledgeBase
from loaders.ingest import ingest
from loaders.maintenance import remove, upgrade

TABULATED = "/api/v1/distribution?first=X:CA&second=X:CA"
ON_DEMAND = f"{TABULATED}&separation=7"
DOWNLOAD = "/api/v1/bounds?sequence=AGS&format=tsv"


def client_of(db, **settings):
    return TestClient(create_app(Settings(db=db, **settings)))


def count(db, separation=1):
    with KnowledgeBase(db) as knowledge:
        return knowledge.query("X:CA", "X:CA", separation=separation).count


@pytest.fixture
def shared(postgres, collection):
    with scratch_database(postgres) as url:
        ingest(collection[:1], db=url, jobs=1)
        yield url


@pytest.fixture
def own(tmp_path, collection):
    ingest(collection[:1], db=tmp_path / "kb.sqlite", jobs=1)
    return str(tmp_path / "kb.sqlite")


def test_each_change_shows_in_the_next_request(db, collection):
    upgrade(db)
    with client_of(db) as client:
        assert client.get("/health").json() == {"status": "empty"}
        assert client.get(TABULATED).status_code == 503 and "kb ingest" in client.get(TABULATED).text
        seen = []
        for change in (
            lambda: ingest(collection[0], db=db, jobs=1),
            lambda: ingest(collection[3], db=db, jobs=1),
            lambda: remove("1a00", db=db),
        ):
            change()
            seen.append([client.get(url).json()["count"] for url in (TABULATED, ON_DEMAND)])
            assert seen[-1] == [count(db), count(db, 7)]
        assert seen == [[93, 81], [152, 134], [59, 53]]
        assert client.get("/health").json() == {"status": "ok"}
        for url, remedy in ((DOWNLOAD, "--allow-small"), ("/api/v1/contacts/laws", "two lengths")):
            assert client.get(url).status_code == 409 and remedy in client.get(url).text


def test_the_default_moves_from_the_snapshot_to_the_users_first_load(collection):
    with client_of(None, allow_small=True) as client:
        assert client.get(TABULATED).json()["statistics"]["source"] == "bundled"
        status = ingest(collection[0], jobs=1).status
        assert client.get(TABULATED).json()["statistics"]["source"] == status.source
        assert client.get(DOWNLOAD).headers["kb-checksum"] == status.checksum


def test_an_answer_that_a_load_overtook_is_not_kept(own, collection, monkeypatch):
    compute, before = jobs.distribution, count(own)

    def overtaken(*arguments):
        ingest(collection[3], db=own, jobs=1)
        return compute(*arguments)

    with client_of(own) as client:
        with monkeypatch.context() as patch:
            patch.setattr(jobs, "distribution", overtaken)
            assert client.get(TABULATED).json()["count"] > before
        remove("1a03", db=own)
        assert client.get(TABULATED).json()["count"] == before


def test_equal_requests_are_computed_once(own, monkeypatch):
    calls, compute = [], jobs.distribution
    monkeypatch.setattr(jobs, "distribution", lambda *arguments: calls.append(1) or compute(*arguments))

    async def ask():
        app = create_app(Settings(db=own))
        async with (
            app.router.lifespan_context(app),
            httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client,
        ):
            together = await asyncio.gather(*(client.get(f"http://test{TABULATED}") for _ in range(300)))
            return [*together, await client.get(f"http://test{TABULATED}")]

    assert {response.json()["count"] for response in asyncio.run(ask())} == {count(own)}
    assert len(calls) == 1


def test_the_cache_keeps_to_its_size():
    answers = _Answers()
    for n in range(100):
        answers.keep((str(n), b""), _Answer({}, bytes(1000)), capacity=40_000)
    answers.keep(("large", b""), _Answer({}, bytes(20_000)), capacity=40_000)
    assert [path for path, _ in answers.kept] == [str(n) for n in range(80, 100)]


def test_known_answers_flow_while_a_loader_locks_an_sqlite_file(own):
    with client_of(own) as client, closing(sqlite3.connect(own)) as loader:
        before = client.get(TABULATED).json()
        loader.execute("BEGIN EXCLUSIVE")
        assert client.get(TABULATED).json() == before
        loader.rollback()


def test_excess_load_is_refused_while_quick_queries_go_on(shared):
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'chain_atoms'::regclass"
    with (
        client_of(shared, jobs=1, queue=0, time_limit=120) as client,
        ThreadPoolExecutor() as threads,
        psycopg.connect(shared) as blocker,
    ):
        blocker.execute("LOCK chain_atoms")
        stalled = threads.submit(client.get, ON_DEMAND)
        while not stalled.done() and not blocker.execute(waiting).fetchone()[0]:
            time.sleep(0.05)
        refused = client.get(f"{ON_DEMAND}&k=3")
        assert refused.status_code == 503 and "busy" in refused.text and refused.headers["retry-after"]
        assert client.get(TABULATED).status_code == 200
        blocker.rollback()
        assert stalled.result().status_code == client.get(f"{ON_DEMAND}&k=3").status_code == 200


def test_an_on_demand_query_is_stopped_at_the_time_limit(shared):
    with client_of(shared, time_limit=2) as client, psycopg.connect(shared) as blocker:
        blocker.execute("LOCK chain_atoms")
        response = client.get(ON_DEMAND)
        assert response.status_code == 504 and "time limit of 2 s" in response.text
        assert client.get(TABULATED).status_code == 200


def test_a_worker_that_is_stopped_or_dies_is_replaced():
    async def exercise():
        lane = ProcessLane(1, 0, time_limit=2)
        first = await lane.run(os.getpid)
        with pytest.raises(TimeLimitError):
            await lane.run(time.sleep, 3600)
        with pytest.raises(ProcessLookupError):
            os.kill(first, 0)
        with pytest.raises(BusyError, match="died"):
            await lane.run(os._exit, 1)
        assert await lane.run(abs, -1) == 1

    asyncio.run(exercise())


def test_work_is_given_up_when_its_client_leaves():
    async def exercise():
        started = asyncio.Event()
        lane = ProcessLane(1, 0, time_limit=60)
        await lane.run(abs, 1)

        async def work():
            started.set()
            await lane.run(time.sleep, 3600)

        async def receive():
            await started.wait()
            return {"type": "http.disconnect"}

        assert (await while_connected(Request({"type": "http"}, receive), work())).status_code == 408
        assert await lane.run(abs, -1) == 1, "the only place is free again"

    asyncio.run(exercise())


def test_postgresql_itself_gives_up_a_statement(shared):
    with (
        Database(shared, time_limit=0.1) as database,
        pytest.raises(StoreError, match="statement timeout"),
        database.connect() as connection,
    ):
        connection.exec_driver_sql("SELECT pg_sleep(60)")


def test_the_service_outlives_postgresql(collection):
    try:
        cluster = Cluster()
    except NoServerError:
        missing("initdb")
    with cluster:
        ingest(collection[0], db=cluster.url, jobs=1)
        with client_of(cluster.url) as client:
            assert client.get(TABULATED).status_code == 200
            cluster.stop()
            cluster.start()
            assert client.get(f"{TABULATED}&k=1").status_code == 200, "the very first request, too"
            cluster.stop()
            for url in ("/health", TABULATED, ON_DEMAND):
                response = client.get(url)
                assert response.status_code == 503 and response.headers["retry-after"]
                assert httpx.URL(cluster.url).password not in response.text
            assert client.get("/").status_code == 200
            cluster.start()
            assert [client.get(url).status_code for url in ("/health", TABULATED, ON_DEMAND)] == [200] * 3
