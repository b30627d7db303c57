"""The restraint readers on the `nmr` cases: counts against the index, agreement between formats, and speed.

With --refine, one model is also refined from each format of each case.
"""

import csv
import itertools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import KB, data_folder, report, timed

from kb.formats.coordinates import read_structure
from kb.formats.sequences import structure_of_sequences
from kb.structure.chemistry import LETTERS
from kb.structure.topology import complete_structure
from kb.tasks.restraints import load_restraints

ROUNDING = 0.011
"""Converters round limits to 0.01 A, not always the same way."""


def cases():
    """Each case's name, coordinate file and {restraint file: (distances, dihedrals) in the index}."""
    with (data_folder("nmr") / "index.tsv").open() as index:
        for row in csv.DictReader(index, delimiter="\t"):
            folder = data_folder("nmr") / row["case"]
            entries = re.findall(r"([^;:]+):(\d+)/(\d+)", row["restraints_dist_per_dihedral"])
            counts = {
                folder / name: (int(distances), int(dihedrals)) for name, distances, dihedrals in entries
            }
            yield row["case"], folder / row["files"].split(";")[0], counts


def explain(path, missing):
    """The kind of CYANA line, which a count of lines takes for a restraint, that makes up the difference."""
    lines = (line.partition("#")[0].split() for line in path.read_text().splitlines())
    rows = [row for row in lines if len(row) >= 7 and row[0].isdigit() and row[3].isdigit()]
    kinds = {
        "lines of limit 0, which continue the restraint before": sum(row[6] == "0.00" for row in rows),
        "RDCs of positive sign": sum(
            row[2:6:3] == ["H", "N"] and len(row) == 10 and float(row[6]) > 0 for row in rows
        ),
    }
    return next((f"{missing} {kind}" for kind, count in kinds.items() if count == missing), None)


def violations(restraints, xyz):
    """The largest violation of each limit, by its atoms and its side."""
    distances, dihedrals = restraints.distances, restraints.dihedrals
    groups = [pairs.tobytes() for pairs in np.split(distances.pairs, distances.starts[1:])[:-1]]
    limits = zip(groups, distances.distances(xyz), distances.lower, distances.upper, strict=True)
    entries = list(zip(dihedrals.violations(xyz), map(tuple, dihedrals.atoms.tolist()), strict=True))
    for group, value, lower, upper in limits:
        entries += [(max(value - upper, 0), (group, "upper"))]
        entries += [(max(lower - value, 0), (group, "lower"))] if lower else []
    return {key: value for value, key in sorted(entries, key=lambda entry: entry[0])}


def check_cases():
    files = equal = explained = unmatched = 0
    gaps, seconds = [], []
    for _, coordinates, counts in cases():
        structure = complete_structure(read_structure(coordinates))
        whole = {}
        for path, (distances, dihedrals) in counts.items():
            load_restraints(path, structure)
            with timed() as clock:
                restraints = load_restraints(path, structure)
            seconds.append(clock.cpu)
            found = len(restraints.distances), len(restraints.dihedrals)
            files, unmatched = files + 1, unmatched + len(restraints.unmatched)
            if found == (distances, dihedrals):
                equal += 1
            else:
                reason = explain(path, distances - found[0]) if found[1] == dihedrals else None
                explained += reason is not None
                report(f"{path.name}, index {distances}/{dihedrals}: {reason}", f"{found[0]}/{found[1]}")
            if path.suffix in (".nef", ".str", ".mr"):
                whole[path.name] = violations(restraints, structure.xyz)
        for one, other in itertools.combinations(whole, 2):
            shared = whole[one].keys() & whole[other].keys()
            if 3 * len(shared) > len(
                whole[one]
            ):  # else they are other restraints, alike here and there by chance
                gaps.append(max(abs(whole[one][key] - whole[other][key]) for key in shared))
            if differing := len(whole[one].keys() ^ whole[other].keys()):
                report(f"limits in only one of {one} and {other}", differing)
    report("files with the counts of the index", f"{equal} of {files}")
    report("differences that are explained", f"{explained} of {files - equal}", "all")
    report("unmatched restraints", unmatched)
    report(
        f"largest difference in a violation, {len(gaps)} pairs of formats (A, rad)",
        max(gaps),
        f"< {ROUNDING}",
    )
    report("CPU s to read and match a file, median", float(np.median(seconds)))
    report("CPU s to read and match a file, most", max(seconds))


def time_against_the_wwpdb_grammar():
    from antlr4 import CommonTokenStream, InputStream
    from wwpdb.utils.nmr.mr.CnsMRLexer import CnsMRLexer
    from wwpdb.utils.nmr.mr.CnsMRParser import CnsMRParser

    folder = data_folder("nmr") / "2gb1"
    structure, path = complete_structure(read_structure(folder / "2gb1.pdb")), folder / "protG_noe.tbl"
    rounds = []
    for _ in range(5):
        with timed() as theirs:
            CnsMRParser(CommonTokenStream(CnsMRLexer(InputStream(path.read_text())))).cns_mr()
        with timed() as ours:
            load_restraints(path, structure)
        rounds.append((ours.cpu, theirs.cpu))
    ours, theirs = np.min(rounds, axis=0).tolist()
    report("GB1's NOE table: CPU s to read and match", ours)
    report("  times faster than the wwPDB's grammar, which checks syntax only", theirs / ours, ">= 2")


def time_by_size(scratch):
    random, select = np.random.default_rng(0), "(resid {} and name {})".format
    for length in (100, 1000, 10_000):
        structure = complete_structure(
            structure_of_sequences(["".join(random.choice(list(LETTERS[:20]), length))])
        )
        protons = np.flatnonzero(structure.element == "H")
        numbers, names = structure.number[structure.residue] + 7, structure.atom_name
        lines = (
            f"assign {select(numbers[a], names[a])} {select(numbers[b], names[b])} 4 2.2 1\n"
            for a, b in random.choice(protons, (20 * length, 2))
        )
        (scratch / "large.tbl").write_text("".join(lines))
        with timed() as clock:
            restraints = load_restraints(scratch / "large.tbl", structure)
        offset = restraints.files[0].numbering[0].offset
        report(
            f"CPU s for {20 * length:,} restraints on {length:,} residues (offset {offset:+d} found)",
            clock.cpu,
        )


def refine_each(scratch):
    runs = done = 0
    for name, coordinates, counts in cases():
        whole = [[path] for path in counts if path.suffix in (".nef", ".str", ".mr")]
        for paths in whole or [list(counts)]:
            options = [word for path in paths for word in ("-r", path)]
            command = [*KB, "refine", coordinates, *options, "--models", "1", "-o", scratch / "refined.pdb"]
            with timed() as clock:
                result = subprocess.run(command, capture_output=True, text=True)
            runs, done = runs + 1, done + (result.returncode == 0)
            if result.returncode:
                report(f"{name} {paths[0].name}", result.stderr.strip().splitlines()[-1])
                continue
            model = complete_structure(read_structure(scratch / "refined.pdb"))
            broken = (load_restraints(paths, model).distances.violations(model.xyz) > 0.5).sum()
            report(f"{name} {paths[0].name}: violations over 0.5 A, in {clock.cpu:.0f} CPU s", int(broken))
    report("cases and formats that refine", f"{done} of {runs}", "all")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        check_cases()
        time_against_the_wwpdb_grammar()
        time_by_size(Path(folder))
        if "--refine" in sys.argv:
            refine_each(Path(folder))
