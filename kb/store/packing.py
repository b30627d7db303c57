"""A chain as bytes: the stored form, which must stay readable.

Little-endian, in this order: the residue count (int32); per residue the number (int32), a mask of the slots
that hold an atom (uint16), the type, the link to the next and the DSSP letter (a byte each); per atom x, y, z
and the B-factor (float32).
"""

import numpy as np

from kb.structure.chain import Chain
from kb.structure.chemistry import SLOTS

_RESIDUE = np.dtype(
    [("number", "<i4"), ("slots", "<u2"), ("type", "u1"), ("linked", "?"), ("secondary", "u1")]
)
_SLOT_BITS = (1 << np.arange(SLOTS)).astype(np.uint16)


def pack_chain(chain: Chain) -> bytes:
    present = ~np.isnan(chain.xyz[:, :, 0])
    residues = np.empty(len(chain), _RESIDUE)
    residues["number"], residues["slots"], residues["type"] = chain.number, present @ _SLOT_BITS, chain.types
    residues["linked"], residues["secondary"] = chain.linked, chain.secondary
    atoms = np.concatenate([chain.xyz, chain.b_factor[:, :, None]], axis=2, dtype="<f4")
    return len(chain).to_bytes(4, "little") + residues.tobytes() + atoms.view("V16")[present].tobytes()


def unpack_chain(data: bytes) -> Chain:
    residues = np.frombuffer(data, _RESIDUE, int.from_bytes(data[:4], "little"), 4)
    atoms = np.full((len(residues), SLOTS, 4), np.nan, "<f4")
    present = (residues["slots"][:, None] & _SLOT_BITS) != 0
    atoms.view("V16")[:, :, 0][present] = np.frombuffer(data, "V16", offset=4 + residues.nbytes)
    types, linked, secondary = (residues[name].copy() for name in ("type", "linked", "secondary"))
    xyz, b_factor = atoms[:, :, :3].copy(), atoms[:, :, 3].copy()
    return Chain(types, residues["number"].astype(int), linked, secondary, xyz, b_factor)
