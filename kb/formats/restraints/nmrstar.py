"""NMR-STAR 3, as the BMRB and the wwPDB distribute restraints."""

import re
import string

from kb.formats.restraints.records import Label, Records, Residue
from kb.formats.restraints.star import Frame, Rows, Table, add_links, add_restraints, read_frames, residues

_CATEGORY = re.compile(
    r"_(?:Gen_dist_constraint|Torsion_angle_constraint|Dist_constraint|Entity_comp_index|Chem_comp_assembly|"
    r"RDC_constraint|Atom_chem_shift)\w*\."
)
_UNUSED = {"rdc_constraint": "RDCs", "rdc": "RDCs", "atom_chem_shift": "chemical shifts", "peak": "peaks"}
_DISTANCE_TAGS = "Distance_lower_bound_val", "Distance_upper_bound_val"
_ANGLE_TAGS = "Angle_lower_bound_val", "Angle_upper_bound_val", "Angle_target_val", "Angle_target_val_err"


def is_nmrstar(text: str) -> bool:
    return _CATEGORY.search(text) is not None


def read_nmrstar(text: str) -> Records:
    records = Records("NMR-STAR")
    frames = read_frames(text, records)
    chains = _read_sequence(frames, records)
    for frame in frames:
        for category, table in frame.tables.items():
            if category == "gen_dist_constraint":
                targets = [a or b for a, b in zip(table["Target_val"], table["Distance_val"], strict=True)]
                values = [*(table[tag] for tag in _DISTANCE_TAGS), targets, table["Target_val_uncertainty"]]
                add_restraints(frame.name, _rows(table, 2, values, chains), records)
            elif category == "torsion_angle_constraint":
                values = [table[tag] for tag in _ANGLE_TAGS]
                add_restraints(frame.name, _rows(table, 4, values, chains), records)
            elif category == "dist_constraint":
                _add_tree(frame, chains, records)
            elif category == "bond" and "entity_assembly" in frame.tables:
                add_links(_labels(table, "_1", chains), _labels(table, "_2", chains), records)
            elif len(table) and (category in _UNUSED or category.endswith("_constraint")):
                records.unused[_UNUSED.get(category, category)] += len(set(table["ID"]) - {""}) or len(table)
    return records


def _read_sequence(frames: list[Frame], records: Records) -> dict[str, str]:
    """Add the residues of the assembly, and return the chain name of each of its members."""
    entities = {
        frame.tags.get("id"): frame.tables["entity_comp_index"]
        for frame in frames
        if "entity_comp_index" in frame.tables
    }
    tables = {category: table for frame in reversed(frames) for category, table in frame.tables.items()}
    members = [("1", "A", next(iter(entities), None))]
    if assembly := tables.get("entity_assembly"):
        names = assembly["Asym_ID"]
        if "" in names or len(set(names)) < len(names):
            names = [string.ascii_uppercase[n] if n < 26 else str(n + 1) for n in range(len(names))]
        members = list(zip(assembly["ID"], names, assembly["Entity_ID"], strict=True))
    chains = {member: name for member, name, _ in members}
    if table := tables.get("chem_comp_assembly"):
        records.sequence = _residues(table, "", chains)
        flags = zip(records.sequence, table["Cis_residue"], strict=True)
        records.cis_peptides = [residue for residue, cis in flags if cis.lower() in ("yes", "true")]
        kinds = zip(records.sequence, table["Sequence_linking"], strict=True)
        records.sequence = [residue for residue, linking in kinds if linking != "dummy"]
    else:
        for _, name, entity in members:
            if table := entities.get(entity):
                records.sequence += residues([name] * len(table), table["ID"], table["Comp_ID"])
    return chains


def _residues(table: Table, suffix: str, chains: dict[str, str]) -> list[Residue]:
    """In the entry's own numbering, or the author's where the archive has not matched the two."""
    numbers = table[f"Comp_index_ID{suffix}"]
    numbers = numbers if any(numbers) else table[f"Seq_ID{suffix}"]
    members = [chains.get(member, member) for member in table[f"Entity_assembly_ID{suffix}"]]
    own = residues(members, numbers, table[f"Comp_ID{suffix}"])
    if any(numbers):
        return own
    segments = zip(table[f"Auth_asym_ID{suffix}"], table[f"Auth_segment_code{suffix}"], strict=True)
    names = [chain or segment for chain, segment in segments]
    return residues(names, table[f"Auth_seq_ID{suffix}"], table[f"Auth_comp_ID{suffix}"])


def _labels(table: Table, suffix: str, chains: dict[str, str]) -> list[Label]:
    names = zip(table[f"Atom_ID{suffix}"], table[f"Auth_atom_ID{suffix}"], strict=True)
    return [
        Label(residue, (name or authors).upper().replace("%", "#"))
        for residue, (name, authors) in zip(_residues(table, suffix, chains), names, strict=True)
    ]


def _rows(table: Table, sides: int, values: list[list[str]], chains: dict[str, str]) -> Rows:
    logic = zip(table["Member_logic_code"], table["Combination_ID"], strict=True)
    joint = ["" if code == "OR" else "AND" if code == "AND" else combination for code, combination in logic]
    atoms = [_labels(table, f"_{side + 1}", chains) for side in range(sides)]
    return Rows._make([table["ID"], joint, atoms, *values, table["Weight"]])


def _add_tree(frame: Frame, chains: dict[str, str], records: Records) -> None:
    """The older layout, in which one loop has the atoms of each node and side, and another the limits."""
    table, values = frame.tables["dist_constraint"], frame.tables.get("dist_constraint_value")
    if values is None:
        records.unused["restraints of weight 0 or without limits"] += len(table)
        return
    tags = *_DISTANCE_TAGS, "Distance_val"
    limits = {
        row[0]: row[1:] for row in zip(values["Constraint_ID"], *(values[t] for t in tags), strict=True)
    }
    nodes: dict[tuple[str, str], tuple[list[Label], list[Label]]] = {}
    keys = table["Tree_node_member_constraint_ID"], table["Tree_node_member_node_ID"]
    sides = table["Constraint_tree_node_member_ID"]
    for key, node, side, label in zip(*keys, sides, _labels(table, "", chains), strict=True):
        nodes.setdefault((key, node), ([], []))[side == "2"].append(label)
    pairs = [(key, a, b) for (key, _), (first, second) in nodes.items() for a in first for b in second]
    ids, empty = [key for key, _, _ in pairs], [""] * len(pairs)
    atoms = [[a for _, a, _ in pairs], [b for _, _, b in pairs]]
    columns = [[limits.get(key, ("", "", ""))[n] for key in ids] for n in range(3)]
    add_restraints(frame.name, Rows._make([ids, empty, atoms, *columns, empty, empty]), records)
