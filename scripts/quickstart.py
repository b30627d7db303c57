"""Install protein-kb, then write bounds and potentials for CNS and CHARMM into quickstart/.

Usage: python3 scripts/quickstart.py [PDB, mmCIF or FASTA file]. The default is the B1 domain of protein G.
"""

import sys
from pathlib import Path

from environment import PYTHON, install, run

GB1 = "MTYKLILNGKTLKGETTTEAVDAATAEKVFKQYANDNGVDGEWTYDDATKTFTVTE"

install()
protein = [str(Path(sys.argv[1]).resolve())] if sys.argv[1:] else ["--sequence", GB1]
for kind in ("bounds", "potentials"):
    export = [str(PYTHON), "-m", "kb", "--db", "bundled", "export", kind, *protein]
    run(*export, "--format", "cns", "-o", f"quickstart/{kind}.tbl", "--plot", f"quickstart/{kind}.png")
    run(*export, "--format", "charmm", "-o", f"quickstart/{kind}.str")
print(f"\nThe files and plots are in quickstart/. The command is {PYTHON.with_name('kb')}")
