"""What the benchmarks of `kb analyze` and `kb predict` share."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import KB, data_folder

from kb.analysis.residues import ca_trace
from kb.formats.coordinate_writer import write_models
from kb.structure.atoms import Structure


def index_rows(name):
    with (data_folder(name) / "index.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def run_prody(folder, xyz, *arguments):
    if "PRODY_PYTHON" not in os.environ:
        sys.exit("Set PRODY_PYTHON to a Python that has ProDy.")
    np.save(folder / "in.npy", xyz)
    script = Path(__file__).with_name("analysis_prody.py")
    command = [
        os.environ["PRODY_PYTHON"],
        script,
        folder / "in.npy",
        folder / "out.npz",
        *map(str, arguments),
    ]
    subprocess.run(command, check=True)
    return dict(np.load(folder / "out.npz"))


def agreement(values, modes, peer):
    """The largest relative difference of an eigenvalue, and the sine of the widest subspace angle."""
    cosine = np.linalg.svd(modes.flat @ peer["vectors"].T, compute_uv=False).min()
    return float(np.abs(values / peer["values"] - 1).max()), float(np.sqrt(max(1 - cosine**2, 0)))


def write_trace(path, xyz):
    write_models(path, [ca_trace(Structure.from_sequences({"A": "A" * len(xyz)})).moved_to(xyz)])
    return path


def whole_command(*arguments):
    """CPU seconds and peak megabytes. A small parent starts it, as a child's peak counts its parent's."""
    meter = (
        "import resource, subprocess, sys; "
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "u = resource.getrusage(resource.RUSAGE_CHILDREN); print(u.ru_utime + u.ru_stime, u.ru_maxrss / 1024)"
    )
    printed = subprocess.check_output([sys.executable, "-c", meter, *KB, *map(str, arguments)])
    return tuple(map(float, printed.split()))
