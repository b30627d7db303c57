"""Install protein-kb with its test dependencies, and run the tests. Arguments go to pytest."""

import os
import sys

from environment import PYTHON, install, run

install("[test]")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
workers = str(min(os.cpu_count() or 1, 4))
run(PYTHON, "-m", "pytest", "--numprocesses", workers, "--dist", "loadfile", *sys.argv[1:])
