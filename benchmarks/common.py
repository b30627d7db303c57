"""What the benchmarks share: the data folder, clocks and the form of a result line."""

import os
import resource
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

KB = [str(Path(sys.executable).with_name("kb"))]


def data_folder(name):
    if "KB_DATA" not in os.environ:
        sys.exit("Set KB_DATA to the folder that holds the data sets.")
    return Path(os.environ["KB_DATA"]) / name


def _cpu_seconds():
    usages = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


@contextmanager
def timed():
    """Yield an object that gets `wall` and `cpu` seconds, those of finished child processes included."""
    clock = SimpleNamespace()
    wall, cpu = time.perf_counter(), _cpu_seconds()
    yield clock
    clock.wall, clock.cpu = time.perf_counter() - wall, _cpu_seconds() - cpu


def report(name, value, target=""):
    figure = f"{value:.4g}" if isinstance(value, float) else value
    print(f"{name:<68} {figure!s:>12}  {f'(target: {target})' if target else ''}".rstrip(), flush=True)
