"""A PostgreSQL server for tests and benchmarks: a named one, a container, or a throwaway cluster."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import sqlalchemy as sa


class NoServerError(Exception):
    pass


class Cluster:
    """A server on loopback from the local `initdb`. PostgreSQL refuses to run as root."""

    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: float(p.parts[-3]))
        initdb = shutil.which("initdb") or (debian and debian[-1])
        if not initdb:
            raise NoServerError("no KB_TEST_DATABASE_URL, no Docker and no initdb")
        self._programs = Path(initdb).resolve().parent
        self._user = "nobody" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="kb-postgres-"))
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]
        password = uuid.uuid4().hex
        self.url = f"postgresql://kb:{password}@127.0.0.1:{self._port}/postgres"
        (self._folder / "password").write_text(password)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-U", "kb", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync")

    def _run(self, program, *arguments, check=True):
        command = [self._programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=check, stdout=subprocess.DEVNULL)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {self._port} -k ''")

    def stop(self):
        """As abruptly as a crash."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate", check=False)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self._folder)


def _docker_answers():
    return shutil.which("docker") and not subprocess.run(["docker", "info"], capture_output=True).returncode


@contextmanager
def postgres_server():
    """Yield the URL of a server on which databases may be created."""
    if url := os.environ.get("KB_TEST_DATABASE_URL"):
        yield url
    elif _docker_answers():
        from testcontainers.postgres import PostgresContainer

        with PostgresContainer("postgres:17", driver=None) as container:
            yield container.get_connection_url()
    else:
        with Cluster() as cluster:
            yield cluster.url


@contextmanager
def scratch_database(server):
    """Yield the URL of a new, empty database."""
    url, name = sa.make_url(server).set(drivername="postgresql"), f"kb_test_{uuid.uuid4().hex}"
    with psycopg.connect(url.render_as_string(hide_password=False), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield url.set(database=name).render_as_string(hide_password=False)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
