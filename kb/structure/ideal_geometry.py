"""Ideal geometry of the amino acids: medians over X-ray chains at 2 angstrom or better.

A row places one heavy atom: its name, the three atoms that it is placed from, the bond length, the angle, the
torsion (that of the commonest rotamer, where it is free) and the number of hydrogens that the atom carries.
"""

SIDE_CHAINS = {
    "ALA": """CB CA N C 1.526 110.3 -122.5 3""",
    "ARG": """CB CA N C 1.531 110.5 -122.4 2; CG CB CA N 1.522 113.8 -66.7 2;
        CD CG CB CA 1.522 111.7 180.0 2; NE CD CG CB 1.461 111.4 180.0 1;
        CZ NE CD CG 1.329 124.4 180.0 0; NH1 CZ NE CD 1.328 120.3 0.0 2;
        NH2 CZ NE NH1 1.327 119.8 180.0 2""",
    "ASN": """CB CA N C 1.532 110.5 -123.0 2; CG CB CA N 1.516 112.5 -68.2 0;
        OD1 CG CB CA 1.232 120.9 -28.8 0; ND2 CG CB OD1 1.329 116.5 180.0 2""",
    "ASP": """CB CA N C 1.532 110.6 -122.4 2; CG CB CA N 1.518 112.8 -69.1 0;
        OD1 CG CB CA 1.251 119.3 -19.4 0; OD2 CG CB OD1 1.250 118.1 180.0 0""",
    "CYS": """CB CA N C 1.531 110.4 -121.9 2; SG CB CA N 1.809 113.8 -65.9 1""",
    "GLN": """CB CA N C 1.531 110.5 -122.4 2; CG CB CA N 1.522 113.8 -65.8 2;
        CD CG CB CA 1.516 112.7 180.0 0; OE1 CD CG CB 1.233 120.9 -35.8 0;
        NE2 CD CG OE1 1.329 116.4 180.0 2""",
    "GLU": """CB CA N C 1.532 110.5 -122.5 2; CG CB CA N 1.523 113.7 -66.7 2;
        CD CG CB CA 1.519 113.1 180.0 0; OE1 CD CG CB 1.252 119.3 -5.4 0;
        OE2 CD CG OE1 1.251 117.8 180.0 0""",
    "HIS": """CB CA N C 1.532 110.4 -122.3 2; CG CB CA N 1.496 113.6 -64.9 0;
        ND1 CG CB CA 1.379 122.6 -72.4 1; CD2 CG CB ND1 1.354 131.2 180.0 1;
        CE1 ND1 CG CB 1.322 109.3 180.0 1; NE2 CD2 CG CB 1.374 107.2 180.0 1""",
    "ILE": """CB CA N C 1.546 111.3 -122.3 1; CG1 CB CA N 1.533 110.1 -63.2 2;
        CG2 CB CA CG1 1.529 110.5 -122.6 3; CD1 CG1 CB CA 1.520 114.0 170.5 3""",
    "LEU": """CB CA N C 1.532 110.5 -122.1 2; CG CB CA N 1.531 116.0 -65.7 1;
        CD1 CG CB CA 1.523 109.9 174.4 3; CD2 CG CB CD1 1.524 110.6 122.5 3""",
    "LYS": """CB CA N C 1.532 110.5 -122.4 2; CG CB CA N 1.522 113.9 -66.2 2;
        CD CG CB CA 1.523 111.4 180.0 2; CE CD CG CB 1.522 111.3 180.0 2;
        NZ CE CD CG 1.492 111.6 180.0 3""",
    "MET": """CB CA N C 1.531 110.6 -122.3 2; CG CB CA N 1.521 113.8 -66.3 2;
        SD CG CB CA 1.804 112.2 180.0 0; CE SD CG CB 1.792 100.8 72.0 3""",
    "PHE": """CB CA N C 1.533 110.6 -122.1 2; CG CB CA N 1.504 113.8 -66.1 0;
        CD1 CG CB CA 1.390 120.5 -79.8 1; CD2 CG CB CD1 1.389 120.6 180.0 1;
        CE1 CD1 CG CB 1.393 120.8 180.0 1; CE2 CD2 CG CB 1.393 120.8 180.0 1;
        CZ CE1 CD1 CG 1.387 119.9 0.0 1""",
    "PRO": """CB CA N C 1.531 103.2 -119.9 2; CG CB CA N 1.495 104.1 28.0 2;
        CD CG CB CA 1.510 104.9 -36.1 2""",
    "SER": """CB CA N C 1.531 110.4 -122.2 2; OG CB CA N 1.417 111.0 65.1 1""",
    "THR": """CB CA N C 1.542 111.2 -121.9 1; OG1 CB CA N 1.433 109.1 -60.4 1;
        CG2 CB CA OG1 1.524 111.0 -120.1 3""",
    "TRP": """CB CA N C 1.532 110.5 -122.1 2; CG CB CA N 1.499 113.8 -68.7 0;
        CD1 CG CB CA 1.366 127.0 100.5 1; CD2 CG CB CD1 1.432 126.6 180.0 0;
        NE1 CD1 CG CB 1.376 110.1 180.0 1; CE2 CD2 CG CB 1.413 107.2 180.0 0;
        CE3 CD2 CG CE2 1.402 133.9 180.0 1; CZ2 CE2 CD2 CG 1.399 122.4 180.0 1;
        CZ3 CE3 CD2 CG 1.392 118.7 180.0 1; CH2 CZ2 CE2 CD2 1.372 117.5 0.0 1""",
    "TYR": """CB CA N C 1.533 110.5 -122.2 2; CG CB CA N 1.510 113.6 -65.5 0;
        CD1 CG CB CA 1.393 120.8 -79.3 1; CD2 CG CB CD1 1.393 120.9 180.0 1;
        CE1 CD1 CG CB 1.390 121.1 180.0 1; CE2 CD2 CG CB 1.391 121.1 180.0 1;
        CZ CE1 CD1 CG 1.383 119.5 0.0 0; OH CZ CE1 CD1 1.377 119.6 180.0 1""",
    "VAL": """CB CA N C 1.547 111.4 -122.2 1; CG1 CB CA N 1.525 110.6 180.0 3;
        CG2 CB CA CG1 1.525 110.1 122.3 3""",
    "GLY": "",
    "MSE": """CB CA N C 1.531 110.6 -122.3 2; CG CB CA N 1.521 113.8 -66.3 2;
        SE CG CB CA 1.950 112.2 180.0 0; CE SE CG CB 1.950 98.9 72.0 3""",
}

# An extended backbone. "-" marks an atom of the residue before and "+" one of the residue after.
BACKBONE = """C CA N . 1.525 {tau} 0.0 0; +N C CA N 1.330 116.6 140.0 0; O C CA +N 1.232 120.5 180.0 0"""
PEPTIDE = """-C N CA {anchor} 1.330 {angle} {torsion} 0; -O -C N CA 1.232 122.9 {twist} 0"""
CARBOXYLATE = """O C CA N 1.250 118.0 -40.0 0; OXT C CA O 1.250 118.0 180.0 0"""
N_CA_LENGTH = 1.459
N_CA_C_ANGLE = {"GLY": 113.2, "PRO": 112.7}
USUAL_N_CA_C_ANGLE = 111.0
HYDROGEN_LENGTH = {"C": 1.09, "N": 1.01, "O": 0.96, "S": 1.33}
DISULFIDE_LENGTH = 2.04
DISULFIDE_ANGLE = 104.0

# fmt: off
COVALENT_RADIUS = {
    "H": 0.31, "B": 0.84, "C": 0.76, "N": 0.71, "O": 0.66, "F": 0.57, "P": 1.07, "S": 1.05, "CL": 1.02,
    "SE": 1.20, "BR": 1.20, "I": 1.39,
}
# fmt: on
METAL_RADIUS = 1.35
