import pytest
from running_service import KB, running


@pytest.fixture(scope="session")
def service():
    """A client of a real server on the bundled statistics. Its limit leaves room for Numba's compiler."""
    with running([KB, "--db", "bundled", "serve", "--port", "0", "--time-limit", "110"]) as client:
        yield client
