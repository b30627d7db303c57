"""NEF 1.1: the molecular system and one distance restraint list."""

import zlib
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np

from kb.formats.exports.base import BoundsRequest, Rendered
from kb.statistics.protein_distances import cis_peptides

_SEQUENCE_TAGS = [
    "index",
    "chain_code",
    "sequence_code",
    "residue_name",
    "linking",
    "residue_variant",
    "cis_peptide",
]
_ATOM_TAGS = [
    f"{tag}_{n}" for n in (1, 2) for tag in ("chain_code", "sequence_code", "residue_name", "atom_name")
]
_RESTRAINT_TAGS = ["index", "restraint_id", *_ATOM_TAGS, "weight", "lower_limit", "upper_limit"]


def bounds(request: BoundsRequest) -> Rendered:
    structure = request.structure

    def label(residue: int) -> str:
        name = request.residue_name(residue)
        place = f"{structure.chain[residue] or 'A'} {structure.residue_id(residue)}"
        return f"{place} {name if name.isalnum() else 'UNK'}"

    restraints = [
        f"{n} {n} {first} {second} 1 {lower:.3f} {upper:.3f}"
        for n, (first, second, lower, upper) in enumerate(
            request.labelled(label, "{residue} {atom}"), start=1
        )
    ]
    restrained = np.isin(structure.chain, structure.chain[structure.residue[request.pairs[:, 0]]])
    residues = np.flatnonzero(structure.is_amino_acid & restrained)
    chains = structure.chain[residues]
    starts, ends = np.append(True, chains[1:] != chains[:-1]), np.append(chains[1:] != chains[:-1], True)
    linking = np.select([starts & ends, starts, ends], ["single", "start", "end"], "middle")
    cis = np.where(np.roll(cis_peptides(structure), 1), "true", "false")
    sequence = [f"{n + 1} {label(r)} {linking[n]} . {cis[r]}" for n, r in enumerate(residues.tolist())]
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}"
    about = {
        "format_name": "nmr_exchange_format",
        "format_version": "1.1",
        "program_name": "protein-kb",
        "program_version": version("protein-kb"),
        "creation_date": now,
        "uuid": f"protein-kb-{now}-{zlib.crc32(''.join(restraints).encode()):010}",
    }
    kind = {"potential_type": "square-well-parabolic", "restraint_origin": "unknown"}
    frames = [
        _frame("nef_nmr_meta_data", "", about, ""),
        _frame("nef_molecular_system", "", {}, _loop("nef_sequence", _SEQUENCE_TAGS, sequence)),
        _frame(
            "nef_distance_restraint_list",
            "_kb",
            kind,
            _loop("nef_distance_restraint", _RESTRAINT_TAGS, restraints),
        ),
    ]
    instructions = ["Import the distance restraint list 'kb' into your project."]
    return Rendered(
        {request.path: f"data_protein_kb\n\n{request.header('#')}\n{''.join(frames)}"}, instructions
    )


def _frame(category: str, suffix: str, tags: dict[str, str], loop: str) -> str:
    values = {"sf_category": category, "sf_framecode": category + suffix} | tags
    lines = "".join(f"   _{category}.{tag} {value}\n" for tag, value in values.items())
    return f"save_{category}{suffix}\n{lines}{loop}save_\n\n"


def _loop(category: str, tags: list[str], rows: list[str]) -> str:
    lines = [*(f"_{category}.{tag}" for tag in tags), "", *rows]
    return "\n   loop_\n" + "".join(f"      {line}\n" if line else "\n" for line in lines) + "   stop_\n"
