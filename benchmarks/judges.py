"""Independent judges of model quality: cctbx's ramalyze, Probe and TMscore.

CCTBX_PYTHON names the interpreter of an environment that has `cctbx-base`. Probe is Debian's `king-probe`.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from kb.formats.coordinate_writer import write_models

_RAMALYZE = """
import json, sys
import iotbx.pdb
from mmtbx.validation.ramalyze import ramalyze

for path in sys.argv[1:]:
    results = ramalyze(iotbx.pdb.input(file_name=path).construct_hierarchy()).results
    rows = [[r.chain_id.strip(), r.resseq_as_int(), r.icode.strip(), r.rama_type] for r in results]
    print(json.dumps(rows))
"""
RAMACHANDRAN_CLASSES = ("outlier", "allowed", "favoured")


@contextmanager
def _as_files(models):
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder) / f"{number}.pdb") for number in range(len(models))]
        for path, model in zip(paths, models, strict=True):
            write_models(path, [model])
        yield paths


def _output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def ramalyze(models):
    """For each model, {residue index: class}. Starting cctbx takes seconds, so pass many models at once."""
    if "CCTBX_PYTHON" not in os.environ:
        sys.exit("Set CCTBX_PYTHON to the Python of an environment that has cctbx-base.")
    with _as_files(models) as paths:
        lines = _output(os.environ["CCTBX_PYTHON"], "-c", _RAMALYZE, *paths).splitlines()
    verdicts = []
    for model, line in zip(models, lines, strict=True):
        labels = zip(model.chain.tolist(), model.number.tolist(), model.insertion.tolist(), strict=True)
        index = {label: residue for residue, label in enumerate(labels)}
        verdicts.append({index[tuple(row[:3])]: RAMACHANDRAN_CLASSES[row[3]] for row in json.loads(line)})
    return verdicts


def favoured_share(verdict, residues=None):
    """The share of one model's judged residues that are favoured, within a mask over residues if given."""
    classes = [name for residue, name in verdict.items() if residues is None or residues[residue]]
    return classes.count("favoured") / len(classes)


def probe_clashes(model, *, nuclear=True):
    """The atom pairs that overlap by 0.4 A or more, as MolProbity counts them. The model needs hydrogens.

    `nuclear` selects the radii for hydrogens at their nuclei, where NMR models have them.
    """
    options = ["-u", "-q", "-mc", "-het", "-once", "-NOVDWOUT", "-CON", *["-nuclear"] * nuclear]
    with _as_files([model]) as (path,):
        lines = _output("king-probe", *options, "ogt10 not water", "ogt10", path).splitlines()
    rows = [line.split(":") for line in lines]
    bonded = {frozenset(row[3:5]) for row in rows if row[2] == "hb"}
    return {frozenset(row[3:5]) for row in rows if row[2] == "bo" and float(row[7]) <= -0.4} - bonded


def clashscore(model, *, nuclear=True):
    """Clashes per 1,000 atoms."""
    return 1000 * len(probe_clashes(model, nuclear=nuclear)) / len(model.xyz)


def tmscore(model_path, reference_path):
    """TM-score, GDT-TS and GDT-HA from TMscore, which pairs residues by number."""
    text = _output("TMscore", str(model_path), str(reference_path))
    names = ("TM-score", "GDT-TS-score", "GDT-HA-score")
    return tuple(float(re.search(rf"^{name} *= *([\d.]+)", text, re.MULTILINE)[1]) for name in names)
