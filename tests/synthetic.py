"""Made-up entries for tests: backbones from random torsions, written as PDB or mmCIF with a header."""

import gzip
from pathlib import Path

import gemmi
import numpy as np

LETTERS = "ARNDCQEGHILKMFPSTWYV"
_BASINS = np.array([[-60, -45], [-120, 130], [-70, 145], [60, 40]])


def random_sequence(rng, length):
    return "".join(rng.choice(list(LETTERS), length))


def mutated(rng, sequence, changes):
    letters = list(sequence)
    for place in rng.choice(len(letters), changes, replace=False):
        letters[place] = rng.choice([letter for letter in LETTERS if letter != letters[place]])
    return "".join(letters)


def _place(a, b, c, length, angle, torsion):
    angle, torsion = np.radians([angle, torsion])
    along = (c - b) / np.linalg.norm(c - b)
    normal = np.cross(b - a, along)
    normal /= np.linalg.norm(normal)
    across = np.cross(normal, along) * np.cos(torsion) + normal * np.sin(torsion)
    return c + length * (across * np.sin(angle) - along * np.cos(angle))


def backbone(rng, sequence, cis=()):
    """Per residue, coordinates by atom name. `cis` holds the indices of residues before a cis bond."""
    basins = np.repeat(rng.choice(4, len(sequence), p=[0.45, 0.3, 0.2, 0.05]), 6)[: len(sequence)]
    n, ca, c = np.array([[0.0, 0, 0], [1.458, 0, 0], [2.009, 1.42, 0]]) + rng.uniform(-20, 20, 3)
    torsions = _BASINS[basins] + rng.normal(0, 5, (len(sequence), 2))
    residues = []
    for index, letter in enumerate(sequence):
        psi, next_phi = torsions[index, 1], torsions[(index + 1) % len(sequence), 0]
        atoms = {"N": n, "CA": ca, "C": c, "O": _place(n, ca, c, 1.231, 120.5, psi + 180)}
        if letter != "G":
            atoms["CB"] = _place(c, n, ca, 1.53, 110.5, -122.5)
        if letter == "S":
            atoms["OG"] = _place(n, ca, atoms["CB"], 1.417, 111, rng.choice([-60, 60, 180]))
        residues.append(atoms)
        next_n = _place(n, ca, c, 1.329, 116.2, psi)
        next_ca = _place(ca, c, next_n, 1.458, 121.7, (0 if index in cis else 180) + rng.normal(0, 4))
        n, ca, c = next_n, next_ca, _place(c, next_n, next_ca, 1.525, 111.2, next_phi)
    return residues


def atom_lines(rng, sequence, chain="A", *, first=1, cis=(), missing=()):
    lines = []
    for index, (letter, atoms) in enumerate(zip(sequence, backbone(rng, sequence, cis), strict=True)):
        name = gemmi.expand_one_letter(letter, gemmi.ResidueKind.AA)
        for atom, (x, y, z) in atoms.items() if index not in missing else ():
            lines.append(
                f"ATOM  {len(lines) + 1:5}  {atom:<3} {name} {chain}{first + index:4}    "
                f"{x:8.3f}{y:8.3f}{z:8.3f}  1.00{rng.uniform(5, 40):6.2f}           {atom[0]}"
            )
    return lines


def write_entry(
    path,
    pdb_id,
    sequences,
    *,
    seed=0,
    resolution=1.5,
    r_free=0.2,
    method="X-RAY DIFFRACTION",
    year=20,
    **options,
):
    """`sequences` is one, or a list for chains A, B and so on. `method=None` leaves out the header."""
    rng, path = np.random.default_rng(seed), Path(path)
    sequences = [sequences] if isinstance(sequences, str) else sequences
    lines = [line for n, own in enumerate(sequences) for line in atom_lines(rng, own, "ABCDEF"[n], **options)]
    if ".cif" in path.name:
        structure = gemmi.read_pdb_string("\n".join(lines))
        structure.setup_entities()
        document = structure.make_mmcif_document()
        pairs = {"_entry.id": pdb_id, "_exptl.method": f"'{method}'", "_refine.ls_d_res_high": resolution}
        pairs |= {
            "_refine.ls_R_factor_R_free": r_free,
            "_pdbx_audit_revision_history.revision_date": f"20{year}-01-05",
        }
        for tag, value in pairs.items():
            document[0].set_pair(tag, str(value or "?"))
        text = document.as_string()
    else:
        header = [
            f"HEADER    {'TEST':<40}05-JAN-10   {pdb_id.upper()}",
            f"EXPDTA    {method}",
            f"REVDAT   1   05-JAN-{year} {pdb_id.upper()}    0",
            f"REMARK   2 RESOLUTION.    {resolution or 'NOT APPLICABLE'} ANGSTROMS.",
            f"REMARK   3   FREE R VALUE                     : {r_free or 'NULL'}",
        ]
        text = "\n".join([*(header if method else []), *lines, "END", ""])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def write_collection(folder, entries=12, *, seed=1):
    """Entries 1a00, 1a01... in families of near-identical sequences, so that the cull has work."""
    rng = np.random.default_rng(seed)
    files, sequence = [], ""
    for number in range(entries):
        sequence = random_sequence(rng, 60) if number % 3 == 0 else mutated(rng, sequence, 4)
        sequences = [sequence, random_sequence(rng, 35)] if number % 4 == 0 else sequence
        name = f"{seed}a{number:02}"
        options = {"resolution": round(rng.uniform(1, 2), 1), "missing": (20,) if number % 6 == 5 else ()}
        files.append(
            write_entry(Path(folder) / f"{name}.pdb", name, sequences, seed=100 * seed + number, **options)
        )
    return files
