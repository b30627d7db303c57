import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from postgres_server import NoServerError, postgres_server, scratch_database
from synthetic import write_collection

from kb.cli import main


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """No test sees or touches the user's own database."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.delenv("KB_DATABASE_URL", raising=False)


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets."""
    if not os.environ.get("KB_DATA"):
        pytest.skip("KB_DATA is not set")
    return Path(os.environ["KB_DATA"])


@pytest.fixture(scope="session")
def postgres():
    """The URL of a PostgreSQL server."""
    try:
        with postgres_server() as url:
            yield url
    except NoServerError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"PostgreSQL is not available: {error}")


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path):
    """An empty database on each engine."""
    if request.param == "sqlite":
        yield str(tmp_path / "kb.sqlite")
    else:
        with scratch_database(request.getfixturevalue("postgres")) as url:
            yield url


@pytest.fixture(scope="session")
def collection(tmp_path_factory):
    """Twelve made-up entries, some of them alike."""
    return write_collection(tmp_path_factory.mktemp("collection"))


@pytest.fixture
def kb():
    """Run the command, check its exit status and return the result."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
