import os
from pathlib import Path

import pytest
from click.testing import CliRunner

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


@pytest.fixture
def kb():
    """Run the command, check its exit status and return the result."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
