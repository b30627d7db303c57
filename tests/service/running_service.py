"""`kb serve` as a user runs it, and the programs that its tests need."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

KB = str(Path(sys.executable).with_name("kb"))


@contextmanager
def running(command, **options):
    """Yield a client for the address that the command prints. Ctrl-C must then end it quietly."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            greeting = process.stdout.readline() + process.stdout.readline()
            address = re.search(r"http://127\.0\.0\.1:\d+/", greeting)
            assert address, greeting
            with httpx.Client(base_url=address[0], timeout=120, trust_env=False) as client:
                yield client
        finally:
            process.send_signal(signal.SIGINT)
            log = process.communicate()[0]
    assert process.returncode == 0 and "Traceback" not in log, log


def missing(program):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
