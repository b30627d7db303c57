"""CYANA and DYANA files: upper and lower distance limits, angle restraints and sequences."""

import math
import re
import string
from collections.abc import Iterator
from pathlib import Path

from kb.formats.restraints.names import find_dialect, standard_name
from kb.formats.restraints.records import Distance, Label, Records, Residue, Selection
from kb.structure.chemistry import AMINO_ACIDS, HEAVY_ATOMS

_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:E[-+]?\d+)?+"
# CYANA 3 puts a chain letter before the number, and some converters after the residue name.
_RESIDUE = r"([A-Z]?) ?(-?\d{1,5})([A-Z]?) ([A-Z][A-Z\d]{0,4}[-+]?)(?: ([A-Z])(?= \d?[A-Z]\S* [-A-Z\d]))??"
_ATOM = r"(\d?[A-Z][A-Z\d'\"*#%]{0,5})"
_DISTANCE = re.compile(rf"(?:{_RESIDUE} )?{_ATOM} {_RESIDUE} {_ATOM}((?: {_NUMBER})++)")
_ANGLE = re.compile(
    rf"(?:{_RESIDUE} )?([A-Z]{{2,7}}\d*) ({_NUMBER}) ({_NUMBER})(?: {_NUMBER}| TYPE=\d)*( OR)?"
)
_COUPLING = re.compile(rf"{_RESIDUE} {_ATOM} {_ATOM}(?: {_NUMBER})++")
_SHIFT = re.compile(rf"{_RESIDUE} {_ATOM}(?: {_NUMBER})++")
_HEADING = re.compile(_RESIDUE)
_TENSOR = re.compile(rf"\d+ {_NUMBER} {_NUMBER} \d+")
_ANGLE_NAME = re.compile(r"PHI|PSI|OMEGA|CHI\d*|ALPHA|BETA|GAMMA|DELTA|EPSI\w*|ZETA|NU\d")
_LIKE_A_RESTRAINT = re.compile(rf"^[A-Z]?-?\d+ [A-Z]\S* \S|\d[ ,;](?:{'|'.join(AMINO_ACIDS)})\S? ?[ ,;]\S")
_LOWER_TITLE = re.compile(r"(?<![a-z])(?:lower|lol)(?![a-z])", re.IGNORECASE)
_UPPER_TITLE = re.compile(r"(?<![a-z])(?:upper|upl)(?![a-z])", re.IGNORECASE)
_LINKER = re.compile(r"[PN]L|L[PN]|LL\d?|LLM\d?|PLM|LPM|LGLY|ORI")
_BONDED = {("H", "N"), ("HN", "N"), ("CA", "HA")}
_BACKBONE_ANGLES = {
    "PHI": (("C", -1), ("N", 0), ("CA", 0), ("C", 0)),
    "PSI": (("N", 0), ("CA", 0), ("C", 0), ("N", 1)),
    "OMEGA": (("CA", -1), ("C", -1), ("N", 0), ("CA", 0)),
}
_CONTACT = 2.0
"""No two protons come closer than about this (angstrom), so a smaller limit is a lower one."""


def _words(line: str) -> str:
    return " ".join(line.partition("#")[0].upper().split())


def is_cyana(text: str) -> bool:
    lines = map(_words, text.split("\n"))
    return any(
        _DISTANCE.fullmatch(line) or ((angle := _ANGLE.fullmatch(line)) and _ANGLE_NAME.fullmatch(angle[6]))
        for line in lines
    )


def read_cyana(text: str, name: str) -> Records:
    """Upper and lower limits look alike: the file's `name` tells them apart, or else its content."""
    records = Records("CYANA")
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    lower = {".lol": True, ".upl": False}.get(suffix, True if _LOWER_TITLE.search(name) else None)
    for number, line in enumerate(add_tables(text, records, lower=lower), start=1):
        if _LIKE_A_RESTRAINT.search(words := _words(line)):
            reason = "expected two residues with atoms and a limit, or a residue, an angle and two limits"
            records.unreadable.append((f"line {number}", reason))
        elif words:
            records.unused["unrecognised lines"] += 1
    return records


def add_tables(text: str, records: Records, *, lower: bool | None = None) -> list[str]:
    """Add the CYANA lines of `text` to `records`, and return its lines with those emptied."""
    lines = text.split("\n")
    limits: list[tuple[str, list[tuple[Selection, Selection]], float, bool]] = []
    angles: list[tuple[str, list[tuple[tuple[Selection, ...], tuple[float, float]]]]] = []
    titled_lower, continued, current = False, False, None
    for index, line in enumerate(lines):
        if "(" in line.partition("#")[0] and not _LOWER_TITLE.search(line) and not _UPPER_TITLE.search(line):
            continue
        words, where = _words(line), f"line {index + 1}"
        if (found := _DISTANCE.fullmatch(words)) and (current := _residue(found, 1) or current):
            first, second = Label(current, found[6]), Label(_residue(found, 7) or current, found[12])
            numbers = [float(word) for word in found[13].split()]
            bonded = first.residue == second.residue and tuple(sorted((found[6], found[12]))) in _BONDED
            if len(numbers) > 2 or bonded:
                records.unused["RDCs"] += 1
            elif numbers[0] <= _CONTACT < numbers[-1] and _are_protons(first, second):  # both limits
                records.add_distance(Distance(where, (((first,), (second,)),), *numbers))
            elif numbers[0] == 0 and limits and not lower:
                limits[-1][1].append(((first,), (second,)))
            else:
                limits.append((where, [((first,), (second,))], numbers[0], titled_lower))
        elif (found := _ANGLE.fullmatch(words)) and _ANGLE_NAME.fullmatch(found[6]):
            if not (current := _residue(found, 1) or current):
                continue
            atoms, arc = _torsion(current, found[6]), (float(found[7]), float(found[8]))
            if atoms is None:
                records.unused[f"{found[6]} angle restraints"] += 1
            elif continued:
                angles[-1][1].append((atoms, arc))
            else:
                angles.append((where, [(atoms, arc)]))
            continued = bool(found[9]) and atoms is not None
        elif _COUPLING.fullmatch(words):
            records.unused["J couplings"] += 1
        elif _SHIFT.fullmatch(words):
            records.unused["chemical shifts"] += 1
        elif found := _HEADING.fullmatch(words):
            current = _residue(found, 1)
        elif not _TENSOR.fullmatch(words):
            says_lower, says_upper = _LOWER_TITLE.search(line), _UPPER_TITLE.search(line)
            titled_lower = bool(says_lower) if bool(says_lower) != bool(says_upper) else titled_lower
            continue
        lines[index] = ""
    _rename_dyana_glycines([alternatives for _, alternatives, _, _ in limits])
    are_lower = _find_lower_limits(limits) if lower is None else [lower] * len(limits)
    for (where, alternatives, limit, _), is_lower in zip(limits, are_lower, strict=True):
        bounds = (limit, math.inf) if is_lower else (0.0, limit)
        records.add_distance(Distance(where, tuple(alternatives), *bounds))
    for where, choices in angles:
        records.add_dihedral(where, [atoms for atoms, _ in choices], [arc for _, arc in choices])
    return lines


def _residue(found: re.Match[str], group: int) -> Residue | None:
    before, number, insertion, name, after = found.group(group, group + 1, group + 2, group + 3, group + 4)
    return Residue(before or after or "", int(number), insertion, name) if number else None


def _rename_dyana_glycines(restraints: list[list[tuple[Selection, Selection]]]) -> None:
    """DYANA's HA1 and HA2 are IUPAC's HA2 and HA3, whereas Xplor's are HA3 and HA2."""
    names = {(label.residue.name, label.name) for pairs in restraints for pair in pairs for (label,) in pair}
    if find_dialect(names, cyana=True) != "DYANA" or ("GLY", "HA3") in names:
        return

    def renamed(label: Label) -> Selection:
        old = label.residue.name == "GLY" and label.name in ("HA1", "HA2")
        return (label._replace(name=f"HA{int(label.name[2]) + 1}") if old else label,)

    for pairs in restraints:
        pairs[:] = [(renamed(first), renamed(second)) for (first,), (second,) in pairs]


def _are_protons(*labels: Label) -> bool:
    return all(label.name.lstrip("123")[0] in "HQM" for label in labels)


def _find_lower_limits(
    limits: list[tuple[str, list[tuple[Selection, Selection]], float, bool]],
) -> list[bool]:
    """Lower limits stand under a title that says so, or repeat a bond or contact with a smaller value."""
    pairs = [frozenset(alternatives[0]) for _, alternatives, _, _ in limits]
    largest: dict[frozenset[Selection], float] = {}
    for pair, (_, _, limit, _) in zip(pairs, limits, strict=True):
        largest[pair] = max(limit, largest.get(pair, 0.0))
    protons = [_are_protons(*(label for (label,) in pair)) for pair in pairs]
    bonds = [any(label.name[0] in "OS" for (label,) in pair) for pair in pairs]
    return [
        titled or (is_noe and limit < _CONTACT) or (limit < largest[pair] and (is_bond or limit <= _CONTACT))
        for (_, _, limit, titled), pair, is_noe, is_bond in zip(limits, pairs, protons, bonds, strict=True)
    ]


def _torsion(residue: Residue, angle: str) -> tuple[Selection, ...] | None:
    """The four atoms of a named angle; None for one that ends at a hydrogen or is not a protein's."""
    if angle in _BACKBONE_ANGLES:
        return tuple((Label(residue, name, step),) for name, step in _BACKBONE_ANGLES[angle])
    name = standard_name(residue.name)
    chi = re.fullmatch(r"CHI([1-5])", "CHI2" if (name, angle) == ("ILE", "CHI21") else angle)
    if not chi or name not in AMINO_ACIDS:
        return None
    first_at_depth = {atom[1]: atom for atom in HEAVY_ATOMS[AMINO_ACIDS.index(name)][:3:-1]}
    path = ["N", "CA", *(first_at_depth[depth] for depth in "BGDEZH" if depth in first_at_depth)]
    atoms = path[int(chi[1]) - 1 :][:4]
    return tuple((Label(residue, atom),) for atom in atoms) if len(atoms) == 4 else None


def is_sequence(text: str) -> bool:
    """Three-letter names, with or without numbers, as against one-letter codes or restraints."""
    entries = _sequence_entries(text[:20_000])
    names = [name for _, name, _ in entries if name != "LINK" and not _LINKER.fullmatch(name)]
    return sum(standard_name(name) in AMINO_ACIDS for name in names) > 0.7 * len(names)


def read_sequence(text: str) -> Records:
    """A `.seq` file. Linker residues part the chains, and a name such as `cPRO` has a cis peptide."""
    records = Records("CYANA sequence")
    chains, number, links = iter(string.ascii_uppercase), 0, []
    chain, parted = "", True
    for line, name, label in _sequence_entries(text):
        if name == "LINK":
            links.append(label.split())
            continue
        found = re.fullmatch(r"([A-Z]?)(-?\d{1,5})", label)
        if not re.fullmatch(r"[A-Z][A-Z\d]{0,4}[-+]?", name) or (label and not found):
            records.unreadable.append(
                (f"line {line}", f"{f'{name} {label}'.strip()[:30]!r} is not a residue")
            )
            continue
        number = int(found[2]) if found else number + 1
        if _LINKER.fullmatch(name):
            parted = True
            continue
        chain = (found and found[1]) or (next(chains, "Z") if parted else chain)
        parted = False
        records.sequence.append(Residue(chain, number, "", name))
        if name[0] == "C" and name[1:] != "YS" and standard_name(name[1:]) in AMINO_ACIDS:
            records.cis_peptides.append(records.sequence[-1])
    by_number = {str(residue.number): residue for residue in records.sequence}
    for link in links:
        if len(link) == 4 and link[0::2] == ["SG", "SG"] and {link[1], link[3]} <= by_number.keys():
            records.disulfides.append((by_number[link[1]], by_number[link[3]]))
        else:
            records.unused["covalent links other than disulfides"] += 1
    return records


def _sequence_entries(text: str) -> Iterator[tuple[int, str, str]]:
    """Each name with its line and its number, which follows it unless the line starts with one."""
    for line, content in enumerate(text.split("\n"), start=1):
        words = _words(content).split()
        if words[:1] == ["LINK"]:
            yield line, "LINK", " ".join(words[1:])
            continue
        is_number = [bool(re.fullmatch(r"[A-Z]?-?\d+", word)) for word in words] + [False]
        side = -1 if is_number[0] else 1
        for index, word in enumerate(words):
            if not is_number[index]:
                yield line, word, words[index + side] if is_number[index + side] else ""
