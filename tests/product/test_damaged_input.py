"""Every reader takes a damaged file or refuses it with our own error, and does either quickly.

KB_FUZZ_ROUNDS sets the number of damaged copies of each sample.
"""

import os
import random
import re
import time

import nmr_samples as nmr
import numpy as np
import pytest
from synthetic import write_entry

from kb.errors import KbError
from kb.formats.alignments import read_alignment
from kb.formats.bounds_table import read_bounds
from kb.formats.contact_maps import read_contact_map
from kb.formats.coordinates import read_models
from kb.formats.matrices import read_distance_matrix
from kb.formats.secondary_structure import read_secondary_structure
from kb.formats.sequences import read_protein
from kb.tasks.restraints import load_restraints, read_start
from loaders.index import read_index

ROUNDS = int(os.environ.get("KB_FUZZ_ROUNDS", "40"))
ODD_WORDS = [
    *("", "0", "-1", "1e400", "nan", "inf", "9" * 25, "9" * 5000, "1.5", "1,5", ".", "?", "*", "#", "%", "X"),
    *(
        '"',
        "'",
        ";",
        ",",
        "(",
        ")",
        "(" * 3000,
        "{",
        "\0",
        "\t",
        "\n",
        "\r",
        "é",
        "²",
        "٣",
        "ß",
        "A" * 200_000,
    ),
    *(" " * 100_000, "1 " * 30_000, "or", "not", "loop_", "stop_", "save_", ">", "//", "MODEL", "END"),
]
ROWS = {"query": "MTYKLILNGKTLKGET", "second": "MSYKL-LNGRTLKGDT", "third": "LTFKIILNGK--KGEV"}
ALIGNED = "".join(f"{name:10}{row}\n" for name, row in ROWS.items())
PAIRS = [(1, 8, 0.9), (2, 9, 0.5), (3, 12, 0.25)]


def entry(name):
    return lambda folder: write_entry(folder / name, "1abc", ["MSGK", "AS"]).read_text()


def restraints(write):
    return lambda _: write(nmr.villin(), nmr.contacts(nmr.villin(), 12))


def match(path):
    return load_restraints([path], nmr.villin())


def dihedrals(_):
    atoms = "(resid 4 and name C) (resid 5 and name N) (resid 5 and name CA) (resid 5 and name C)"
    return f"{{ phi }} assign {atoms} 1.0 -60.0 20.0 2\nassign (resid 3 and (name HA or name HB#))\n" + (
        " (resid 7 and name HN) 4.0 2.2 1.0 or (resid 3 and name HA) (resid 6 and not name C*)\n"
    )


def matrix(size):
    return "".join(
        "\t".join(map(str, row)) + "\n" for row in abs(np.arange(size) - np.arange(size)[:, None]) / 2
    )


SAMPLES = {
    "entry.pdb": (read_models, entry("entry.pdb")),
    "entry.cif": (read_models, entry("entry.cif")),
    "chains.fasta": (read_protein, ">one\nMTYKL ILNGK\n>two\nMQIFV*\n"),
    "protein.seq": (read_start, "MET 1\nTHR 2\ncPRO 3\nLYS\n"),
    "system.nef": (read_start, lambda _: nmr.nef_system(nmr.villin(), cis=(21,))),
    "index.tsv": (read_index, "file\tpdb_id\tchain\tmethod\tresolution\na.pdb\t1ABC\tA\tX-RAY\t2.0\n"),
    "pisces.txt": (read_index, "PDBchain len method resol rfac freerfac\n1ABCA 46 XRAY 0.48 0.127 NA\n"),
    "protein.ss2": (read_secondary_structure, "# PSIPRED\n\n 1 M C 0.9 0.05 0.05\n 2 T H 0.1 0.8 0.1\n"),
    "protein.horiz": (read_secondary_structure, "Conf: 9876\nPred: CHHC\n  AA: MTYK\n"),
    "family.a3m": (read_alignment, "".join(f">{name}\n{row}ak\n" for name, row in ROWS.items())),
    "family.sto": (read_alignment, f"# STOCKHOLM 1.0\n#=GF ID x\n{ALIGNED}\n{ALIGNED}//\n"),
    "family.aln": (read_alignment, f"CLUSTAL W (1.8)\n\n{ALIGNED}          ** *\n\n{ALIGNED}"),
    "family.psicov": (read_alignment, "\n".join(ROWS.values())),
    "map.rr": (
        read_contact_map,
        "PFRMAT RR\nMODEL 1\nMTYKLILNGKTL\n" + "".join("{} {} 0 8 {}\n".format(*p) for p in PAIRS) + "END\n",
    ),
    "map.csv": (
        read_contact_map,
        "i,A_i,j,A_j,fn,cn\n" + "".join("{},A,{},G,0,{}\n".format(*p) for p in PAIRS),
    ),
    "map.mat": (read_contact_map, matrix(7)),
    "matrix.tsv": (read_distance_matrix, matrix(4)),
    "matrix.csv": (read_distance_matrix, "name,1,2,3\n1,0,1,2\n2,1,0,1\n3,2,1,0\n"),
    "bounds.txt": (read_bounds, "1 2 1.0 1.5\n2 3 1.0 1.5\n1 3 2.0 2.5\n"),
    "bounds.tsv": (
        read_bounds,
        "chain1\tres1\tatom1\tchain2\tres2\tatom2\tlower\tupper\nA\t1\tN\tA\t2\tCA\t3\t5\n",
    ),
    "selections.tbl": (match, dihedrals),
    "angles.aco": (match, "5 ASP PHI -80.0 -40.0\n6 PHE PSI -60.0 -20.0 1.0\n"),
    **{f"{name}.txt": (match, restraints(write)) for name, write in nmr.WRITERS.items()},
}


def damaged(text, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        parts = re.split(rng.choice([r"([\s,]+)", r"([\s,]+)", r"(\n)", r"(?<=.)(?=.)"]), text[:20_000])
        place, other = rng.randrange(len(parts)), rng.randrange(len(parts))
        match rng.randrange(6):
            case 0:
                del parts[place : place + rng.choice([1, 2, 10, len(parts)])]
            case 1:
                parts[place] = parts[other]
            case 2:
                parts[place] += rng.choice(ODD_WORDS)
            case _:
                parts[place] = rng.choice(ODD_WORDS)
        text = "".join(parts)
    return text


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused(name, tmp_path):
    read, sample = SAMPLES[name]
    text, path = sample(tmp_path) if callable(sample) else sample, tmp_path / name
    path.write_text(text)
    assert read(path) is not None
    faults = {}
    for seed in range(ROUNDS):
        path.write_text(damaged(text, random.Random(f"{name} {seed}")), encoding="utf-8")
        start = time.process_time()
        try:
            read(path)
        except KbError as error:
            if name not in str(error) or len(str(error)) > 2000:
                faults.setdefault("a message that is long or lacks the file's name", (seed, str(error)[:200]))
        except Exception as error:
            faults.setdefault(type(error).__name__, (seed, str(error)[:200]))
        if time.process_time() - start > 5:
            faults.setdefault("time that grows faster than the file", (seed, ""))
    assert not faults
