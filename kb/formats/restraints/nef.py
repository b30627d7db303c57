"""The NMR Exchange Format."""

import re
from functools import cache

from kb.formats.restraints.records import Label, Records, Residue
from kb.formats.restraints.star import Rows, Table, add_links, add_restraints, read_frames, residues

_CATEGORY = re.compile(r"_nef_(?:sequence|distance_restraint|dihedral_restraint|nmr_meta_data)\w*\.")
_UNUSED = {"nef_rdc_restraint": "RDCs", "nef_chemical_shift": "chemical shifts", "nef_peak": "peaks"}


def is_nef(text: str) -> bool:
    return _CATEGORY.search(text) is not None


def read_nef(text: str) -> Records:
    records = Records("NEF", centroids=True)
    frames = read_frames(text, records)
    # PDBStat writes the stereospecific names of the files that it converts as x and y, in a fixed order.
    ordered = any(frame.tags.get("program_name", "").lower() == "pdbstat" for frame in frames)
    for frame in frames:
        for category, table in frame.tables.items():
            if category == "nef_sequence":
                _add_sequence(table, records)
            elif category == "nef_covalent_links":
                add_links(_labels(table, 1, ordered), _labels(table, 2, ordered), records)
            elif category in ("nef_distance_restraint", "nef_dihedral_restraint"):
                atoms = [_labels(table, n + 1, ordered) for n in range(2 if "distance" in category else 4)]
                tags = "lower_limit", "upper_limit", "target_value", "target_value_uncertainty", "weight"
                ids = table["restraint_id"], table["restraint_combination_id"]
                rows = Rows._make([*ids, atoms, *(table[tag] for tag in tags)])
                two_sided = frame.tags.get("potential_type") in ("parabolic", "log-harmonic")
                name = frame.name.removeprefix(f"{category}_list_")
                add_restraints(name, rows, records, two_sided=two_sided)
            elif len(table) and (category in _UNUSED or category.endswith("_restraint")):
                ids_used = set(table["restraint_id"] + table["peak_id"]) - {""}
                records.unused[_UNUSED.get(category, category)] += len(ids_used) or len(table)
    return records


def _residues(table: Table, suffix: str = "") -> list[Residue]:
    return residues(*(table[tag + suffix] for tag in ("chain_code", "sequence_code", "residue_name")))


def _add_sequence(table: Table, records: Records) -> None:
    for residue, linking, cis in zip(_residues(table), table["linking"], table["cis_peptide"], strict=True):
        if linking != "dummy":
            records.sequence.append(residue)
        if cis.lower() == "true":
            records.cis_peptides.append(residue)


def _labels(table: Table, side: int, ordered: bool) -> list[Label]:
    rows = zip(_residues(table, f"_{side}"), table[f"atom_name_{side}"], strict=True)
    return [Label(residue, _atom_name(name, residue.name, ordered)) for residue, name in rows]


@cache
def _atom_name(name: str, residue: str, ordered: bool) -> str:
    """The name with CNS wildcards; a trailing x or y is kept in lower case."""
    name = name.upper().replace("%", "#")
    if not (found := re.fullmatch(r"([HCNOQM][A-Z]\d?)([XY])(#?)", name)):
        return name
    stem, partner, rest = found.groups()
    if not ordered:
        return stem + partner.lower() + rest
    in_ring = residue in ("PHE", "TYR") and stem != "HB"
    branched = rest or in_ring or stem[0] != "H" or stem in ("HD2", "HE2", "HH1", "HH2")
    return stem + ("12" if branched else "23")[partner == "Y"] + rest
