"""`kb validate` against ramalyze, Probe, TMscore and biotite."""

import csv
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import biotite.structure
import judges
import numpy as np
from common import KB, data_folder, report, timed

from kb.formats.coordinate_writer import write_models
from kb.formats.coordinates import read_structure
from kb.refine.validation_clashes import ClashFinder
from kb.refine.validation_ramachandran import CLASSES, FAVOURED, backbone_angles
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.similarity import compare, lddt, matching_residues
from kb.structure.topology import build_topology
from kb.tasks.validate import ramachandran_maps


def rows(name):
    with (data_folder(name) / "index.tsv").open() as index:
        return [(data_folder(name) / row["case"], row) for row in csv.DictReader(index, delimiter="\t")]


def check_ramachandran(topologies):
    with KnowledgeBase("bundled") as knowledge:
        maps = ramachandran_maps(knowledge)
    tables = []
    for topology, verdict in zip(topologies, judges.ramalyze([t.structure for t in topologies]), strict=True):
        (ours,) = maps.classify(*backbone_angles(topology, topology.structure.xyz[None]))
        tables.append(
            np.array([(ours[n], CLASSES.index(name)) for n, name in verdict.items() if ours[n] >= 0])
        )
    both = np.vstack(tables)
    report(
        f"of {len(both):,} residues, in the class that ramalyze gives",
        float((both[:, 0] == both[:, 1]).mean()),
    )
    report("  favoured, ours and ramalyze", "{:.3f} {:.3f}".format(*(both == FAVOURED).mean(axis=0)))
    gaps = [np.abs(np.diff((table == FAVOURED).mean(axis=0))) for table in tables]
    report("  mean difference in a model's favoured share", float(np.mean(gaps)))


def check_clashes(topologies):
    counts = []
    ClashFinder.of(topologies[0]).clashes(topologies[0].structure.xyz)
    for topology in topologies:
        structure = topology.structure
        with timed() as our_clock:
            pairs, _ = ClashFinder.of(topology).clashes(structure.xyz)
        with timed() as their_clock:
            clashes = judges.probe_clashes(structure)
        residue = structure.residue
        labels = list(
            zip(structure.chain[residue], structure.number[residue], structure.atom_name, strict=True)
        )
        ours = {frozenset([labels[first], labels[second]]) for first, second in pairs}
        theirs = {
            frozenset((end[:2].strip(), int(end[2:6]), end[11:15].strip()) for end in pair)
            for pair in clashes
        }
        counts.append((len(ours), len(theirs), len(ours & theirs), our_clock.cpu, their_clock.cpu))
    ours, theirs, shared, our_time, their_time = np.array(counts).T
    report("clashes: ours, Probe's, and in both", f"{ours.sum():.0f} {theirs.sum():.0f} {shared.sum():.0f}")
    report("  correlation over the models", float(np.corrcoef(ours, theirs)[0, 1]))
    report("  times faster than Probe", float(their_time.sum() / our_time.sum()))


def check_similarity(scratch):
    gaps, times = [], []
    for folder, _ in rows("models"):
        model, native = read_structure(folder / "start.pdb"), read_structure(folder / "native.pdb")
        compare(model, native)
        with timed() as our_clock:
            found = compare(model, native)
        own, theirs = matching_residues(model, native).T
        paired = replace(model.take_residues(own), number=native.number[theirs])  # TMscore pairs by number
        write_models(scratch / "model.pdb", [paired])
        with timed() as their_clock:
            wanted = judges.tmscore(scratch / "model.pdb", folder / "native.pdb")
        target = native.positions(slice(None))
        target[native.chain != native.chain[theirs[0]]] = np.nan
        target[theirs[model.types[own] != native.types[theirs]], 5:] = np.nan  # mutated side chains
        xyz, present = (
            np.full_like(target, np.nan),
            np.isfinite(target[..., 0]) & native.is_amino_acid[:, None],
        )
        xyz[theirs] = model.positions(slice(None))[own]
        atoms = biotite.structure.AtomArray(int(present.sum()))
        atoms.coord, atoms.res_id = target[present], np.nonzero(present)[0]
        with timed() as lddt_clock:
            lddt(xyz[present], target[present], atoms.res_id)
        with timed() as biotite_clock:
            wanted += (biotite.structure.lddt(atoms, xyz[present]),)
        gaps.append(np.abs(np.subtract([found.tm_score, found.gdt_ts, found.gdt_ha, found.lddt], wanted)))
        times.append([clock.cpu for clock in (our_clock, their_clock, lddt_clock, biotite_clock)])
    for name, gap in zip(("TM-score", "GDT-TS", "GDT-HA", "lDDT"), np.max(gaps, axis=0), strict=True):
        report(f"{name}: largest difference from its peer, {len(gaps)} models", float(gap))
    ours, tmscore, our_lddt, their_lddt = np.mean(times, axis=0).tolist()
    report("CPU s for all four scores", ours)
    report("  times faster than TMscore and biotite together", (tmscore + their_lddt) / ours)
    report("  lDDT alone, times faster than biotite", their_lddt / our_lddt)


def time_command():
    for case, models, restraints in [("2gb1", "2gb1.pdb", "protG_noe.tbl"), ("2kcu", "2kcu.pdb", "2kcu.mr")]:
        folder = data_folder("nmr") / case
        options = ["-r", folder / restraints, "--reference", next(folder.glob("xray_*"))]
        for _ in range(2):
            with timed() as clock:
                subprocess.run([*KB, "validate", folder / models, *options], check=True, capture_output=True)
        report(f"CPU s for kb validate {models} with restraints and reference", clock.cpu)


if __name__ == "__main__":
    first_models = [
        build_topology(read_structure(folder / row["files"].split(";")[0])) for folder, row in rows("nmr")
    ]
    check_ramachandran(first_models)
    check_clashes(first_models)
    with tempfile.TemporaryDirectory() as scratch:
        check_similarity(Path(scratch))
    time_command()
