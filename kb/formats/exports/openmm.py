"""Python modules whose `make_force(topology)` gives an OpenMM force. They need OpenMM alone."""

import numpy as np

from kb.formats.exports.base import KJ_PER_KCAL, BoundsRequest, PotentialsRequest, Rendered, Request
from kb.statistics.histograms import BIN_WIDTH
from kb.statistics.potentials import WALL

_LOOKUP = '''
import openmm


def _bonds(topology):
    """Each line of PAIRS as two atom indices and its parameters."""
    chains = [chain for chain in topology.chains() if any(atom.name == "CA" for atom in chain.atoms())]
    index = {}
    for chain in chains:
        for residue in chain.residues():
            number = residue.id + residue.insertionCode.strip()
            for name in (chain.id.strip() or ".", "*") if len(chains) == 1 else (chain.id.strip() or ".",):
                for atom in residue.atoms():
                    index.setdefault((name, number, atom.name), atom.index)
    for line in PAIRS.strip().splitlines():
        words = line.split()
        atoms = []
        for chain, number, name in (words[:3], words[3:6]):
            found = index.get((chain, number, name), index.get(("*", number, name)) if ONE_CHAIN else None)
            if found is None:
                raise ValueError(f"the topology has no atom {name} in residue {number} of chain {chain}")
            atoms.append(found)
        yield atoms, [float(word) for word in words[6:]]

'''

_BOUNDS = """
def make_force(topology):
    force = openmm.CustomBondForce("{scale!r} * (max(0, lower - 10 * r) + max(0, 10 * r - upper))^2")
    force.addPerBondParameter("lower")
    force.addPerBondParameter("upper")
    for atoms, parameters in _bonds(topology):
        force.addBond(*atoms, parameters)
    return force

"""

_POTENTIALS = '''
def make_force(topology):
    """Cubic B-splines between `low` and `high` (angstrom), with a rising wall beyond."""
    force = openmm.CustomCompoundBondForce(
        2,
        "{scale} * (spline + below * (fall + {wall} * below) + above * (rise + {wall} * above));"
        "spline = ((1 - u)^3 * c(n) + (4 - 6 * u^2 + 3 * u^3) * c(n + 1)"
        " + (1 + 3 * u + 3 * u^2 - 3 * u^3) * c(n + 2) + u^3 * c(n + 3)) / 6;"
        "n = start + floor(t); u = t - floor(t); t = (min(max(r, low), high) - low) / {width};"
        "below = max(0, low - r); above = max(0, r - high); r = 10 * distance(p1, p2)",
    )
    force.addTabulatedFunction("c", openmm.Discrete1DFunction([float(word) for word in SPLINES.split()]))
    for name in ("start", "low", "high", "fall", "rise"):
        force.addPerBondParameter(name)
    for atoms, parameters in _bonds(topology):
        force.addBond(atoms, parameters)
    return force

'''


def bounds(request: BoundsRequest) -> Rendered:
    limits = [f"{lower:.3f} {upper:.3f}" for lower, upper in zip(request.lower, request.upper, strict=True)]
    return _module(request, _BOUNDS.format(scale=round(request.force_constant * KJ_PER_KCAL, 9)), limits, "")


def potentials(request: PotentialsRequest) -> Rendered:
    curves = request.potentials
    pieces = [
        row[first - 1 : last + 3]
        for row, (first, last) in zip(curves.coefficients, curves.window, strict=True)
    ]
    starts = np.cumsum([0, *map(len, pieces[:-1])])
    table = np.column_stack([starts, (curves.window + 0.5) * BIN_WIDTH, curves.outer_slopes])
    parameters = ["{:.0f} {:.2f} {:.2f} {:.4f} {:.4f}".format(*row) for row in table[request.rows].tolist()]
    splines = "".join(("%.4f " * len(piece))[:-1] % tuple(piece.tolist()) + "\n" for piece in pieces)
    code = _POTENTIALS.format(scale=KJ_PER_KCAL, wall=WALL, width=BIN_WIDTH)
    return _module(request, code, parameters, f'SPLINES = """\n{splines}"""\n')


def _module(request: Request, code: str, parameters: list[str], data: str) -> Rendered:
    structure = request.structure
    labels = request.labels(
        lambda n: f"{structure.chain[n] or '.'} {structure.residue_id(n)}", "{residue} {atom}"
    )
    pairs = "".join(
        f"{first} {second} {own}\n" for (first, second), own in zip(labels, parameters, strict=True)
    )
    one_chain = len(set(structure.chain[structure.is_amino_acid].tolist())) == 1
    instructions = [
        "import runpy",
        f'system.addForce(runpy.run_path("{request.file_name}")["make_force"](topology))',
    ]
    constants = f'ONE_CHAIN = {one_chain}\nPAIRS = """\n{pairs}"""\n{data}'
    text = f"{request.header('#', instructions)}{_LOOKUP}{code}\n{constants}"
    return Rendered({request.path: text}, instructions)
