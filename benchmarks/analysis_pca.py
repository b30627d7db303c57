"""PCA of HIV-1 protease against ProDy and the paper's Tables 1 and 2, and of 10,000 frames."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from analysis_common import agreement, run_prody, whole_command, write_trace
from common import data_folder, report, timed
from mdtraj.formats import DCDTrajectoryFile

from kb.analysis.elastic import anm
from kb.analysis.ensembles import main_chains, matched_ca
from kb.analysis.pca import principal_components
from kb.structure.chemistry import CA
from kb.tasks.analyze import load_protein
from kb.tasks.analyze_pca import analyze_pca

ensembles = data_folder("ensembles")


def report_overlaps(name, result):
    for index in range(3):
        figures = *result.overlaps[index, :3], *result.cumulative_overlaps[index, [2, 5, 19]]
        label = f"{name}, PC{index + 1} ({result.explained[index]:.0%}): modes 1, 2, 3; first 3, 6, 20"
        report(label, " ".join(f"{figure:.2f}" for figure in figures))


def compare_with_prody(name, folder, xyz):
    with timed() as clock:
        found = principal_components(lambda: iter(np.array_split(xyz, len(xyz) // 3500 + 1)))
    peer = run_prody(folder, xyz, "pca")
    report(f"{name}: ours and ProDy, CPU s", f"{clock.cpu:.3f} {peer['seconds']:.3f}")
    difference, sine = agreement(found.modes.variances, found.modes, peer)
    report(f"{name}: relative difference of 20 variances", difference, "1e-6")
    report(f"{name}: sine of the widest angle between subspaces", sine)


def simulated(xyz, blocks):
    """Blocks of 1,000 frames: network modes and white noise."""
    rng, modes = np.random.default_rng(0), anm(xyz, modes=30).modes
    for _ in range(blocks):
        sizes = rng.normal(0, np.sqrt(len(xyz) * modes.variances / modes.variances.sum()), (1000, 30))
        yield (
            xyz + np.tensordot(sizes, modes.vectors, 1) + 0.3 * rng.standard_normal((1000, *xyz.shape), "f4")
        )


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    proteins = {
        path: main_chains(load_protein(path)) for path in sorted(ensembles.glob("hiv1_protease_xray/*.pdb"))
    }
    complete = [
        path for path, one in proteins.items() if list(Counter(one.chain.tolist()).values()) == [99, 99]
    ]
    report("complete dimers", len(complete))
    report_overlaps("X-ray", result := analyze_pca(complete, jobs=1))
    report_overlaps("X-ray, chains as named", analyze_pca(complete, chains_as_named=True, jobs=1))
    reference = proteins[Path(result.reference)]
    xyz = np.array([next(matched_ca([proteins[path]], reference)) for path in complete])
    compare_with_prody("X-ray", folder, xyz)
    report("X-ray: whole command, CPU s", whole_command("analyze", "pca", *complete, "-j1")[0])
    for name in "hiv1_protease_md", "ubiquitin_2k39", "egf_1eph":
        report_overlaps(name, analyze_pca(ensembles / name))

    compare_with_prody("10,000 frames of 198", folder, np.concatenate(list(simulated(xyz[0], 10))))
    galactosidase = load_protein(next(data_folder("mirror").rglob("*1jz8*"))).positions(CA)
    for start in xyz[0], galactosidase[:3000]:
        with DCDTrajectoryFile(str(folder / "run.dcd"), "w") as file:
            for block in simulated(start, 10):
                file.write(block.astype(np.float32))
        seconds, megabytes = whole_command(
            "analyze", "pca", write_trace(folder / "top.cif", start), folder / "run.dcd"
        )
        report(f"10,000 frames of {len(start)}: whole command, CPU s", seconds)
        report(f"10,000 frames of {len(start)}: peak MB", megabytes, "2000")
