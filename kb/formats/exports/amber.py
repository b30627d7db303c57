"""AMBER `&rst` namelists: E = rk x excess^2. Residues count from 1 in file order, as LEaP numbers them."""

from kb.formats.exports.base import BoundsRequest, Rendered


def bounds(request: BoundsRequest) -> Rendered:
    instructions = ["In &cntrl: nmropt=1. After it:", " &wt type='END' /", f"DISANG={request.file_name}"]
    constant = request.force_constant
    lines = []
    for first, second, lower, upper in request.labelled(
        lambda residue: str(residue + 1), "{residue} '{atom}'"
    ):
        (i, a), (j, b) = first.split(), second.split()
        lines.append(
            f" &rst iresid=1, iat={i},{j}, atnam(1)={a}, atnam(2)={b},\n"
            f"  r1=0.0, r2={lower:.3f}, r3={upper:.3f}, r4=99.0, rk2={constant:.4f}, rk3={constant:.4f} /\n"
        )
    # AMBER takes an ampersand for the start of a namelist even within a comment.
    return Rendered({request.path: request.header("#") + "".join(lines)}, instructions)
