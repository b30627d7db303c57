"""Deposited `.mr` files: a header, the authors' lists one after another, and a table of atom names."""

import re

from kb.formats.restraints import cns, cyana, nef, nmrstar
from kb.formats.restraints.records import Records

_HEADER = re.compile(r"\s*\*(?:HEADER|TITLE|COMPND)")
_HEADER_LINE = re.compile(r"^\*.*", re.MULTILINE)
_NAME_TABLE = "Entry H atom name"
_SEQUENCE_LINE = re.compile(r"\s*c?[A-Z]{2,4}\d?[-+]?\s+\d+\s*")
_AMBER = re.compile(r"&rst\b", re.IGNORECASE)


def is_deposited(text: str, name: str) -> bool:
    return bool(_HEADER.match(text)) or name.lower().removesuffix(".gz").endswith(".mr")


def read_deposited(text: str) -> Records:
    text = _HEADER_LINE.sub("", text.partition(_NAME_TABLE)[0])
    if nef.is_nef(text):
        return nef.read_nef(text)
    if "_Gen_dist_constraint." in text:
        return nmrstar.read_nmrstar(text)
    records = Records("deposited")
    lines = cyana.add_tables(text, records)
    from_cyana = len(records.distances) + len(records.dihedrals)
    sequence = "\n".join(line for line in lines if _SEQUENCE_LINE.fullmatch(line))
    if from_cyana and cyana.is_sequence(sequence):
        # Its chains are nameless, as those of the restraints beside it are.
        cis_peptides = cyana.read_sequence(sequence).cis_peptides
        records.cis_peptides = [residue._replace(chain="") for residue in cis_peptides]
        lines = ["" if _SEQUENCE_LINE.fullmatch(line) else line for line in lines]
    cns.add_assignments("\n".join(lines), records)
    if amber := len(_AMBER.findall(text)):
        records.unused["AMBER restraints"] += amber
    from_cns = len(records.distances) + len(records.dihedrals) - from_cyana
    parts = [name for name, count in (("CNS", from_cns), ("CYANA", from_cyana)) if count]
    records.format = f"deposited {' and '.join(parts)}".strip()
    return records
