"""The input files that the manual's examples name. Nearly all describe the villin headpiece."""

import re
from pathlib import Path

import nmr_samples as nmr
import numpy as np
from synthetic import LETTERS, write_entry

from kb import write_models
from kb.structure.chemistry import sequence_of

SEQUENCE = "LSDEDFKAVFGMTRSAFANLPLWKQQHLKKEKGLF"
_DIHEDRAL = "(resid 4 and name C) (resid 5 and name N) (resid 5 and name CA) (resid 5 and name C)"


def text(content):
    return lambda path: path.write_text(content)


def models(count, shift=0):
    def write(path):
        own, rng = nmr.renumbered(nmr.villin(), shift), np.random.default_rng(count)
        write_models(path, [own.moved_to(own.xyz + rng.normal(0, 0.03, own.xyz.shape)) for _ in range(count)])

    return write


def restraints(write, shift=0):
    return lambda path: path.write_text(
        write(nmr.renumbered(nmr.villin(), shift), nmr.contacts(nmr.villin()))
    )


def mirror(path):
    for seed, name in enumerate(["1abc", "2xyz", "3def"]):
        sequence = "AGW" + sequence_of(np.random.default_rng(seed).integers(0, 20, 40))
        write_entry(path / f"{name}.pdb", name, sequence, seed=seed)


def family(path):
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((120, 35)) < 0.4, rng.choice(list(LETTERS), (120, 35)), list(SEQUENCE))
    path.write_text("".join(f">s{n}\n{''.join(row)}\n" for n, row in enumerate([SEQUENCE, *rows])))


SAMPLES = {
    r"mirror": mirror,
    r"cullpdb\.txt": text("PDBchain len method resol rfac freerfac\n1ABCA 43 XRAY 1.5 0.15 0.2\n"),
    r"(protein|crystal|native|model_?\d*)\.(pdb|cif)": models(1),
    r"(ensemble|models)\.pdb": models(3),
    r"prion\.pdb": models(2, 165),
    r"prion\.mr": restraints(nmr.as_deposited, 165),
    r"protein\.fasta": text(f">villin\n{SEQUENCE}\n"),
    r"protein\.seq": lambda path: path.write_text("\n".join(nmr.villin().residue_name)),
    r"(project|entry)\.nef": restraints(nmr.as_nef),
    r"noe\.tbl": restraints(nmr.as_cns),
    r"final\.upl": restraints(nmr.as_cyana),
    r"hbonds\.lol": text("4 GLU O 8 ALA H 1.80\n"),
    r"talos\.aco": text("5 ASP PHI -90.0 -40.0\n"),
    r"dihedrals?\.tbl": text(f"assign {_DIHEDRAL} 1.0 -65.0 25.0 2\n"),
    r"family\.a3m": family,
}


def write_samples(examples):
    """Write, into the working folder, each sample that the text names."""
    for pattern, write in SAMPLES.items():
        for name in {found[0] for found in re.finditer(rf"(?<![\w/]){pattern}", examples)}:
            write(Path(name))
