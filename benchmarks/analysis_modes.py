"""Twenty GNM and ANM modes against ProDy, and at 20,000 residues. ProDy's slow settings take minutes."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from analysis_common import agreement, run_prody, whole_command, write_trace
from common import data_folder, report, timed

from kb.analysis.elastic import anm, gnm
from kb.analysis.spectrum import spectrum_of_points
from kb.structure.chemistry import CA
from kb.tasks.analyze import load_protein

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--sizes", type=int, nargs="*", default=[200, 1000, 3000])
parser.add_argument(
    "--settings", nargs="+", default=["default", "plain", "kdtree", "sparse", "sparse+kdtree"]
)
parser.add_argument("--no-large", action="store_true")
options = parser.parse_args()


def best_time(function, repeats):
    clocks = []
    for _ in range(repeats):
        with timed() as clock:
            result = function()
        clocks.append(clock.cpu)
    return min(clocks), result


def ball(residues):
    """Points at a protein's density in a sphere, the shape that is hardest for a sparse solver."""
    grid = np.stack(np.meshgrid(*[range(-20, 21)] * 3), axis=-1).reshape(-1, 3)
    grid = grid[np.argsort((grid**2).sum(axis=1), kind="stable")[:residues]]
    grid = grid[np.lexsort((*(grid % 3).T, *(grid // 3).T))]  # neighbours in order are near in space
    return 5.2 * grid + np.random.default_rng(0).normal(0, 0.8, grid.shape)


galactosidase = load_protein(next(data_folder("mirror").rglob("*1jz8*"))).positions(CA)
with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    for size in options.sizes:
        xyz = galactosidase[:size]
        for solve in gnm, anm:
            model, label = solve.__name__, f"{solve.__name__} {size}:"
            seconds, found = best_time(lambda solve=solve, xyz=xyz: solve(xyz), 20 if size < 500 else 3)
            report(f"{label} ours, CPU s", seconds)
            report(
                f"{label} whole command, CPU s",
                whole_command("analyze", model, write_trace(folder / "a.cif", xyz))[0],
            )
            peers = {}
            for setting in options.settings:
                if setting != {"gnm": "kdtree", "anm": "plain"}[model]:  # that is its default
                    repeats = 3 if size < 500 or (model == "gnm" and size < 2000) else 1
                    peers[setting] = run_prody(folder, xyz, model, setting, repeats)
                    report(f"{label} ProDy {setting}, CPU s", float(peers[setting]["seconds"]))
            fastest = min(peers.values(), key=lambda peer: peer["seconds"])
            report(
                f"{label} speed over its fastest", fastest["seconds"] / seconds, "1" if size < 500 else "2"
            )
            if "default" in peers:
                target = "20" if (model, size) == ("anm", 3000) else ""
                report(f"{label} speed over its default", peers["default"]["seconds"] / seconds, target)
            difference, sine = agreement(found.eigenvalues, found.modes, fastest)
            report(f"{label} relative difference of eigenvalues", difference, "1e-6")
            report(f"{label} sine of the widest angle between subspaces", sine)
    if not options.no_large:
        path = write_trace(folder / "ball.cif", ball(20_000))
        for command in "gnm", "anm", "spectrum", "profiles":
            seconds, megabytes = whole_command("analyze", command, path, "--json")
            report(f"{command} 20000: whole command, CPU s", seconds)
            report(f"{command} 20000: peak MB", megabytes, "2000")
        for size in 20_000, 200_000:
            xyz = np.random.default_rng(0).normal(0, 50, (size, 3))
            report(
                f"five eigen-terms of {size} points, CPU s",
                best_time(lambda xyz=xyz: spectrum_of_points(xyz), 3)[0],
            )
