"""GROMACS topology fragments, in nm and kJ/mol. Atoms count from 1 within each chain of the input."""

import numpy as np

from kb.errors import InputError
from kb.formats.exports.base import (
    KJ_PER_KCAL,
    NM_PER_ANGSTROM,
    BoundsRequest,
    PotentialsRequest,
    Rendered,
    Request,
    script_name,
)
from kb.statistics.histograms import BIN_WIDTH

_NO_LINEAR_PART = 99.0


def bounds(request: BoundsRequest) -> Rendered:
    """Bond type 10: E = k x excess^2 / 2."""
    constant = 2 * request.force_constant * KJ_PER_KCAL / NM_PER_ANGSTROM**2
    limits = np.column_stack([request.lower, request.upper]) * NM_PER_ANGSTROM
    return _fragment(
        request, [f"10 {low:.4f} {high:.4f} {_NO_LINEAR_PART} {constant:.2f}" for low, high in limits]
    )


def potentials(request: PotentialsRequest) -> Rendered:
    """Bond type 9, with a table for each curve. A distance past a table's end would be fatal."""
    folder = request.path.with_name(f"{request.path.name.removesuffix('.gz').rsplit('.', 1)[0]}_tables")
    run = f"gmx mdrun -tableb {script_name(folder.name)}/table_b*.xvg"
    rendered = _fragment(request, [f"9 {row} 1" for row in request.rows.tolist()], run)
    r = np.arange(0, request.reach, BIN_WIDTH / 2)
    form = "".join(f"{distance * NM_PER_ANGSTROM:.3f} %.4f %.2f\n" for distance in r)
    for row in range(len(request.potentials)):
        energy, slope = request.potentials.evaluate(np.array(row), r)
        columns = np.column_stack([energy, -slope / NM_PER_ANGSTROM]) * KJ_PER_KCAL
        rendered.files[folder / f"table_b{row}.xvg"] = form % tuple(columns.ravel().tolist())
    return rendered


def _fragment(request: Request, parameters: list[str], *run: str) -> Rendered:
    if not request.structure.has_coordinates:
        raise InputError(
            "GROMACS names atoms by number: give the file of `gmx pdb2gmx -o conf.pdb`, not a sequence"
        )
    warnings = () if (request.structure.element == "H").any() else (
        "the structure has no hydrogens, so its atom numbers will not be those of an all-atom topology; "
        "export from the file of `gmx pdb2gmx -o conf.pdb`",
    )  # fmt: skip
    blocks = _bonds_by_chain(request, parameters)
    place, include = 'just above "; Include Position restraint file":', f'#include "{request.file_name}"'
    if len(blocks) == 1:
        instructions, body = [f"; In topol.top, {place}", include, *run], "".join(blocks.values())
    else:
        instructions = [
            f"; In each chain's .itp, with its name for X, {place}",
            "#define KB_CHAIN_X",
            include,
            *run,
        ]
        body = "".join(
            f"#ifdef KB_CHAIN_{name}\n#undef KB_CHAIN_{name}\n{own}#endif\n" for name, own in blocks.items()
        )
    return Rendered({request.path: request.header(";", instructions) + body}, instructions, warnings)


def _bonds_by_chain(request: Request, parameters: list[str]) -> dict[str, str]:
    """Each chain is a molecule type. GROMACS crashes on tabulated bonds that lie outside one."""
    structure = request.structure
    request.labels(lambda residue: f"{structure.chain[residue]} {structure.residue_id(residue)}", "")
    chains = structure.chain[structure.residue]
    blocks = {}
    for name in dict.fromkeys(chains[request.pairs[:, 0]].tolist()):
        own = np.flatnonzero(chains[request.pairs[:, 0]] == name)
        numbers = (request.pairs[own] - np.argmax(chains == name) + 1).tolist()
        lines = (
            f"{first} {second} {parameters[n]}\n" for n, (first, second) in zip(own, numbers, strict=True)
        )
        blocks[name] = f"[ bonds ]\n{''.join(lines)}"
    return blocks
