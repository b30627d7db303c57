"""Accuracy, speed and scaling of `kb buildup`.

    python benchmarks/buildup.py [paper] [intervals] [volume] [scaling] [protein]

Set DGSOL_EXE to DGSOL's sequential program to time it too.
"""

import csv
import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from common import KB, data_folder, report, timed

sys.path.append(str(Path(__file__).parents[1] / "tests/buildup"))
from buildup_cases import (
    centred,
    close_pairs,
    cloud,
    error,
    general_solver_volume,
    off_centre,
    overreach,
    solve,
)

from kb.formats.coordinates import read_structure
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.chemistry import CA
from kb.structure.superposition import rmsd
from kb.tasks.buildup import build_up

DRAWS = 40


def heavy_atoms(path):
    structure = read_structure(path)
    return structure.take_atoms(structure.is_amino_acid[structure.residue] & (structure.element != "H"))


def paper_experiment(path):
    """RMSD and correlation over the determined atoms, and their share, with the atoms shuffled."""
    structure = heavy_atoms(path)
    order = np.random.default_rng(0).permutation(len(structure.xyz))
    true, radii = structure.xyz[order], 0.02 * np.sqrt(structure.b_factor[order])
    solution = solve(centred(true, close_pairs(true, 5.0), radii), len(true))
    kept = solution.determined
    return (
        error(solution.xyz[kept], true[kept]),
        np.corrcoef(solution.radius[kept], radii[kept])[0, 1],
        kept.mean(),
    )


def paper():
    deviation, correlation, share = paper_experiment(data_folder("named") / "1ax8.pdb")
    report("1AX8: RMSD, A", deviation, "<= 1e-6")
    report("1AX8: correlation of radii", correlation, ">= 0.99")
    report("1AX8: share of atoms determined", share)
    folder = data_folder("chains-test")
    with (folder / "index.tsv").open() as index:
        names = [row["file"] for row in csv.DictReader(index, delimiter="\t") if row["n_breaks"] == "0"][:100]
    deviation, correlation, share = np.array([paper_experiment(folder / name) for name in names]).T
    passed = (deviation <= 1e-6) & (correlation >= 0.99) & (share >= 0.97)
    report(f"chains-test: structures that pass, of {len(names)}", passed.sum(), ">= 95")
    report("chains-test: worst RMSD, A", deviation.max())
    report("chains-test: worst correlation", correlation.min())
    report("chains-test: least share determined", share.min())


def intervals():
    true = heavy_atoms(data_folder("named") / "1ubq.pdb").xyz
    for name, width, removed, limit in (("4%", 0.04, 0.0, 0.1), ("20%, 30% removed", 0.2, 0.3, 0.5)):
        rows = []
        for seed in range(100, 100 + DRAWS):
            bounds = off_centre(true, width, removed=removed, seed=seed)
            found = solve(bounds, len(true))
            kept = found.determined
            excess = overreach(bounds, found.xyz, found.radius)
            rows.append((error(found.xyz, true), error(found.xyz[kept], true[kept]), excess, kept.mean()))
        every, determined, excess, share = np.array(rows).T
        report(f"ubiquitin {name}: median RMSD of all atoms, A", np.median(every), f"<= {limit}")
        report(f"ubiquitin {name}: worst RMSD of all atoms, A", every.max())
        report(f"ubiquitin {name}: draws within {limit} A, of {DRAWS}", (every <= limit).sum())
        report(f"ubiquitin {name}: worst RMSD of determined atoms, A", determined.max())
        report(f"ubiquitin {name}: mean share determined", share.mean())
        report(f"ubiquitin {name}: worst violation of Eq. 19, A", excess.max(), "0")
    with tempfile.TemporaryDirectory() as folder:
        race(true, Path(folder))


def race(true, folder):
    bounds, path = off_centre(true, 0.04), folder / "bounds.txt"
    np.savetxt(path, np.column_stack([bounds.pairs + 1, bounds.lower, bounds.upper]), fmt="%d %d %.10f %.10f")
    with timed() as call:
        build_up(path).write(folder / "out.tsv")
    with timed() as command:
        subprocess.run([*KB, "buildup", path, "-o", folder / "out.tsv"], check=True, capture_output=True)
    with timed() as start_up:
        subprocess.run([sys.executable, "-c", "import numba; numba.njit(lambda: 0)()"], check=True)
    report("ubiquitin 4%: Python call from file to file, CPU s", call.cpu)
    report("ubiquitin 4%: whole command, CPU s", command.cpu)
    report("starting Python and Numba alone, CPU s", start_up.cpu)
    if "DGSOL_EXE" in os.environ:
        with timed() as peer:
            subprocess.run(
                [os.environ["DGSOL_EXE"], path.name, "sol", "sum"],
                cwd=folder,
                check=True,
                capture_output=True,
            )
        report("DGSOL, one start: CPU s", peer.cpu)
        report("DGSOL: RMSD, A", error(np.loadtxt(folder / "sol", max_rows=len(true)), true))
        report("Python call over DGSOL", call.cpu / peer.cpu, "<= 0.1")
        report("whole command over DGSOL", command.cpu / peer.cpu)


def volume():
    whole, ratios = heavy_atoms(data_folder("named") / "1ubq.pdb").xyz, []
    for seed in range(24):
        true = whole[24 * seed + 5 :][: (12, 20, 30)[seed % 3]]
        bounds = (
            off_centre(true, 0.2, removed=0.3, seed=seed) if seed % 2 else off_centre(true, 0.04, seed=seed)
        )
        ratios.append((solve(bounds, len(true)).radius ** 3).sum() / general_solver_volume(bounds, true))
    report("fragments that SLSQP solved, of 24", np.isfinite(ratios).sum())
    report("sum of r^3 over SLSQP's: least", np.nanmin(ratios), ">= 0.95")
    report("sum of r^3 over SLSQP's: median", np.nanmedian(ratios))


def scaling():
    small = cloud((5, 5, 5))
    solve(off_centre(small, 0.04), len(small))
    solve(centred(small, close_pairs(small, 5.0), np.full(len(small), 0.1)), len(small))
    shapes = [(10, 10, 10), (20, 20, 25), (40, 50, 50), (5, 5, 4000)]
    for kind, shape in [*(("exact", shape) for shape in shapes), *(("4%", shape) for shape in shapes[:3])]:
        true = cloud(shape)
        radii = np.random.default_rng(0).uniform(0.05, 0.15, len(true))
        bounds = (
            centred(true, close_pairs(true, 5.0), radii)
            if kind == "exact"
            else off_centre(true, 0.04, cutoff=5.0)
        )
        name = f"{kind}, {len(true):,} atoms ({' x '.join(map(str, shape))})"
        with timed() as clock:
            found = solve(bounds, len(true))
        report(f"{name}: CPU us an atom", 1e6 * clock.cpu / len(true))
        report(f"{name}: RMSD, A", error(found.xyz, true), "<= 1e-4" if kind == "exact" else "")
        if kind == "exact":
            tracemalloc.start()
            solve(bounds, len(true))
            report(f"{name}: peak bytes an atom", tracemalloc.get_traced_memory()[1] // len(true))
            tracemalloc.stop()


def protein():
    folder = data_folder("nmr")
    crystal = heavy_atoms(data_folder("named") / "1pgb.pdb").positions(CA)
    noes, torsions, sequence = (
        folder / "2gb1" / name for name in ("protG_noe.tbl", "protG_dih.tbl", "protG.seq")
    )
    with KnowledgeBase("bundled") as knowledge:
        for name, paths, statistics in (
            ("NOEs and database", [noes], knowledge),
            ("NOEs alone", [noes], None),
            ("NOEs, dihedrals and database", [noes, torsions], knowledge),
        ):
            with timed() as clock:
                results = [build_up(paths, statistics, protein=sequence, seed=seed) for seed in range(5)]
            deviations = [rmsd(result.structure.positions(CA), crystal) for result in results]
            report(f"GB1, {name}: mean CA RMSD to 1PGB, A", np.mean(deviations))
            report(f"GB1, {name}: worst of 5 seeds, A", max(deviations), "<= 2.5")
            report(f"GB1, {name}: CPU s", clock.cpu / len(results))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (paper, intervals, volume, scaling, protein)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
