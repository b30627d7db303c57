"""Exported potentials against ours, and what they cost CNS.

Needs CNS_EXE, CNS_TOPPAR and CNS_PEER, a folder with a GB1 annealing protocol (anneal.inp and its inputs).
"""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from common import KB, data_folder, report, timed

from kb.formats.coordinates import read_structure
from kb.statistics.harmonic_terms import harmonic_terms
from kb.statistics.potentials import POPULATED
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.chemistry import CA
from kb.structure.superposition import rmsd
from kb.tasks.export import export_potentials

GB1 = next(data_folder("named").glob("1pgb*"))


def worst_fit(path):
    curves = export_potentials(path, "potentials.tsv", KnowledgeBase(), format="openmm").request.potentials
    grid, worst = np.arange(0.0025, 20, 0.005), 0.0
    for row in range(len(curves)):
        r = grid[curves.probability[row, (grid * 10).astype(int)] >= POPULATED]
        ours = curves.evaluate(np.array(row), r)[0]
        worst = max(worst, np.abs(harmonic_terms(curves, row).evaluate(r) - ours).max())
    return worst


def protocol(folder, kind, sparse):
    """The peer's protocol, edited as the export's own instructions say."""
    script = (Path(os.environ["CNS_PEER"]) / "anneal.inp").read_text()
    if sparse:
        script = script.replace("@noe.tbl", "@noe25.tbl").replace("@dih.tbl", "")
    if kind == "none":
        return script
    printed = subprocess.check_output([*KB, "export", kind, GB1, "-o", folder / f"{kind}.tbl"], text=True)
    *include, rescale = (
        line for line in printed.partition("To use it:\n")[2].splitlines() if "!" not in line
    )
    script = script.replace("nrestraints=20000", "nrestraints=50000")
    script = script.replace(
        "restraints dihedral nassign", "\n".join([*include, "restraints dihedral nassign"])
    )
    script = script.replace("noe scale * 75 end", f"noe scale * 75 end\n{rescale}")
    # Listing thousands of spline terms as violations is no part of a refinement.
    return script.replace("noe print threshold=0.5 end", "noe print threshold=50 end")


def anneal(folder, script, seed):
    with timed() as clock:
        log = subprocess.check_output(
            os.environ["CNS_EXE"], input=script.replace("SEED", str(seed)), cwd=folder, text=True
        )
    assert not re.search(r"^ ?%.*ERR", log, re.MULTILINE), log[-2000:]
    model, crystal = read_structure(folder / f"m_{seed}.pdb"), read_structure(GB1)
    return clock.cpu, float(rmsd(model.positions(CA), crystal.positions(CA)[crystal.is_amino_acid]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=3)
    parser.add_argument("--sparse", action="store_true", help="a quarter of the NOEs and no dihedrals")
    options = parser.parse_args()
    for path in (GB1, next(data_folder("named").glob("1ubq*"))):
        report(f"{path.name}: worst error of the CNS and CHARMM terms, kcal/mol", worst_fit(path), "<= 0.05")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file in Path(os.environ["CNS_PEER"]).iterdir():
            (folder / file.name).symlink_to(file.resolve())
        (folder / "toppar").symlink_to(Path(os.environ["CNS_TOPPAR"]).resolve())
        scripts = {kind: protocol(folder, kind, options.sparse) for kind in ("none", "bounds", "potentials")}
        runs = [
            [anneal(folder, script, seed + 1) for script in scripts.values()]
            for seed in range(options.models)
        ]
    seconds, deviations = np.array(runs).T
    for kind, own_seconds, own_deviations in zip(scripts, seconds, deviations, strict=True):
        report(f"CNS with {kind}: CPU seconds a model", own_seconds.mean())
        report(f"CNS with {kind}: median CA RMSD to 1PGB", float(np.median(own_deviations)))
    report("CNS time with potentials over that without", seconds[2].mean() / seconds[0].mean(), "<= 2")


if __name__ == "__main__":
    main()
