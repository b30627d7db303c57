"""The compose file, read by Compose itself. Its commands run directly, as there may be no Docker engine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
import yaml
from postgres_server import Cluster, NoServerError
from running_service import missing, running

from loaders.ingest import ingest

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("KB_")}
ENVIRONMENT["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    for command in (["docker-compose"], ["docker", "compose"]):
        if (
            shutil.which(command[0])
            and not subprocess.run([*command, "version"], capture_output=True).returncode
        ):
            break
    else:
        missing("docker-compose")

    empty = tmp_path_factory.mktemp("compose") / "empty.env"
    empty.touch()

    def services(**variables):
        arguments = [*command, "--env-file", empty, "config"]
        result = subprocess.run(
            arguments, cwd=ROOT, env=ENVIRONMENT | variables, capture_output=True, text=True
        )
        if result.returncode:
            raise ValueError(result.stderr)
        return yaml.safe_load(result.stdout)["services"]

    return services


def test_there_is_no_default_password_and_postgres_needs_only_its_own(compose):
    with pytest.raises(ValueError, match="set KB_POSTGRES_PASSWORD"):
        compose()
    services = compose(KB_POSTGRES_PASSWORD="owner")
    assert "depends_on" not in services["postgres"]
    step = services["reader-role"]
    environment = ENVIRONMENT | step["environment"]
    result = subprocess.run(step["command"], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.startswith("Set KB_READER_PASSWORD")


def test_ports_are_on_loopback_and_the_service_lacks_the_owners_password(compose):
    services = compose(KB_POSTGRES_PASSWORD="owner-secret", KB_READER_PASSWORD="reader")
    ports = [port for own in services.values() for port in own.get("ports", [])]
    hosts = [port.split(":")[0] if isinstance(port, str) else port["host_ip"] for port in ports]  # v1, v2
    assert hosts == ["127.0.0.1"] * 2
    assert "owner-secret" not in str(services["service"])


def test_the_commands_bring_up_a_service_that_cannot_write(compose, collection):
    try:
        cluster = Cluster()
    except NoServerError:
        missing("initdb")
    owner, password = sa.make_url(cluster.url), "p@ss/w'rd %s"
    services = compose(KB_POSTGRES_PASSWORD=owner.password, KB_READER_PASSWORD=password)
    order = ["service"]
    while "depends_on" in services[order[0]]:
        order[:0] = services[order[0]]["depends_on"]
    assert order == ["postgres", "migrate", "reader-role", "service"]

    def settings(name):
        own = dict(services[name]["environment"])
        own["KB_DATABASE_URL"] = own["KB_DATABASE_URL"].replace("@postgres:5432", f"@127.0.0.1:{owner.port}")
        return {"cwd": ROOT, "env": ENVIRONMENT | own}

    with cluster:
        name = services["postgres"]["environment"]["POSTGRES_DB"]
        with psycopg.connect(cluster.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        for step in ("migrate", "reader-role", "reader-role"):  # every `up` runs them again
            subprocess.run(services[step]["command"], **settings(step), check=True, capture_output=True)
        command = [
            {"0.0.0.0": "127.0.0.1", "8000": "0"}.get(word, word) for word in services["service"]["command"]
        ]
        with running(command, **settings("service")) as client:
            check = services["service"]["healthcheck"]["test"][1:]
            check[-1] = check[-1].replace(":8000", f":{client.base_url.port}")
            subprocess.run(check, **settings("service"), check=True)
            ingest(collection[0], db=owner.set(database=name).render_as_string(hide_password=False), jobs=1)
            assert (
                client.get("/api/v1/distribution?first=X:CA&second=X:CA&separation=7").json()["count"] == 81
            )

        reader = settings("service")["env"]["KB_DATABASE_URL"]
        with psycopg.connect(reader, password=password, autocommit=True) as connection:
            connection.execute("SET default_transaction_read_only = off")
            for statement in ("DELETE FROM entry", "DROP TABLE tally", "CREATE TABLE mine (n int)"):
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    connection.execute(statement)
