"""PDB, mmCIF and BinaryCIF coordinate files, through gemmi."""

import io
import re
from dataclasses import dataclass, replace

import gemmi
import numpy as np

from kb.errors import InputError
from kb.files import PathLike, read_bytes
from kb.structure.atoms import Structure
from kb.structure.chemistry import OTHER

# A pattern that starts with a newline is found several times faster than one that starts with ^.
_FIRST_ATOM = re.compile(rb"\n((?:ATOM  |HETATM).*)")
_LINE_NUMBER_IN_LAST_COLUMNS = re.compile(rb".{72}(?:\d\w{3}| 1SG).{3}\d")  # old entries, and MODELLER
_BAD_COORDINATES = re.compile(rb"\n(?:ATOM  |HETATM).{24}(?![-+. \d]{24})")
_TAB_AFTER_COORDINATES = re.compile(rb"^((?:ATOM  |HETATM)[^\t\n]{48,})\t.*", re.MULTILINE)
_BINARY_CIF_START = re.compile(rb"[\x81-\x8f][\xa7\xaa](?:encoder|version|dataBlocks)")
_MMCIF_START = re.compile(rb"(?:\s|#[^\n]*+)*+data_", re.IGNORECASE)
_METHOD = re.compile(rb"\nEXPDTA {2}.{2}(.{1,62})")
_RESOLUTION = re.compile(rb"\nREMARK   2 RESOLUTION\. *(\d+\.?\d*)")
_R_FREE = re.compile(rb"\nREMARK   3 +FREE R VALUE +(?:\(NO CUTOFF\) *)?: *(\d*\.\d+)")
_REVISION = re.compile(rb"\nREVDAT.{7}(\d\d)-([A-Z]{3})-(\d\d)")
_ATOM_RECORDS = b"ATOM", b"HETATM", b"ANISOU"
_MONTHS = b"JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC"


@dataclass(frozen=True)
class Header:
    """What a file says about its entry; None where it is silent."""

    entry_id: str | None = None
    method: str | None = None
    resolution: float | None = None
    r_free: float | None = None
    revision: str | None = None
    """Date of the latest revision, as YYYY-MM-DD."""
    obsolete: bool = False
    cut_short: bool = False
    """It has the archive's sequence records, but stops among its atoms."""


class CoordinateFile:
    """A parsed PDB or mmCIF file, recognised by its content."""

    def __init__(self, path: PathLike) -> None:
        self.path = path
        data = read_bytes(path).removeprefix(b"\xef\xbb\xbf")
        try:
            if _BINARY_CIF_START.match(data):
                self._parsed, self.header = _parse_mmcif(_binary_cif_block(path, data))
            elif _MMCIF_START.match(data):
                self._parsed, self.header = _parse_mmcif(gemmi.cif.read_string(data)[0])
            else:
                self._parsed, self.header = _parse_pdb(data)
        except (RuntimeError, ValueError, IndexError) as error:
            reason = str(error).strip().splitlines()[0]
            raise InputError(f"{path}: not a readable PDB or mmCIF file ({reason})") from None
        self._pdb_text = data if self._parsed.input_format == gemmi.CoorFormat.Pdb else b""

    def models(self, *, first_only: bool = False, observed_only: bool = False) -> list[Structure]:
        """The models, each with one conformer.

        `observed_only` leaves out water, hydrogens and atoms of zero occupancy, and cannot be undone.
        """
        parsed = self._parsed
        if first_only:
            del parsed[1:]
        if not sum(model.count_atom_sites() for model in parsed):
            raise InputError(f"{self.path}: no atoms; is it a PDB or mmCIF coordinate file?")
        if observed_only:
            parsed.remove_waters()
        try:
            flat = gemmi.FlatStructure(parsed)
        except RuntimeError as error:
            raise InputError(f"{self.path}: {error}") from None
        self._check_coordinates(flat.pos)
        ends = np.cumsum([model.count_atom_sites() for model in parsed]).tolist()
        return [
            _structure(flat, slice(start, end), _segments(model), observed_only)
            for model, start, end in zip(parsed, [0, *ends], ends, strict=False)
        ]

    def _check_coordinates(self, xyz: np.ndarray) -> None:
        if not (np.abs(xyz) < 1e5).all():
            raise InputError(f"{self.path}: some coordinates are missing or not numbers")
        # gemmi reads a garbled PDB field as 0, so only a zero calls for the slower look at the text.
        if not xyz.all() and (bad := _BAD_COORDINATES.search(b"\n" + self._pdb_text)):
            line = self._pdb_text.count(b"\n", 0, bad.start()) + 1
            raise InputError(f"{self.path}, line {line}: the coordinates are not numbers")


def read_structure(path: PathLike) -> Structure:
    """The first model of a PDB or mmCIF file."""
    return CoordinateFile(path).models(first_only=True)[0]


def read_models(path: PathLike) -> list[Structure]:
    """Every model of a PDB or mmCIF file."""
    return CoordinateFile(path).models()


def _parse_pdb(data: bytes) -> tuple[gemmi.Structure, Header]:
    if b"\n" not in data[:1000]:
        data = data.replace(b"\r", b"\n")
    if b"\t" in data:
        data = _TAB_AFTER_COORDINATES.sub(rb"\1", data)
    lines = b"\n" + data
    first_atom = _FIRST_ATOM.search(lines)
    legacy = first_atom and _LINE_NUMBER_IN_LAST_COLUMNS.match(first_atom[1])
    parsed = gemmi.read_pdb_string(data + b"\n", max_line_length=72 if legacy else 0)
    head = lines[: first_atom.start()] if first_atom else lines
    resolution, r_free = _RESOLUTION.search(head), _R_FREE.search(head)
    revisions = [
        f"{19 if year >= b'70' else 20}{year.decode()}-{_MONTHS.find(month) // 3 + 1:02}-{day.decode()}"
        for day, month, year in _REVISION.findall(head)
    ]
    return parsed, Header(
        entry_id=dict(parsed.info).get("_entry.id"),
        method=" ".join(b" ".join(_METHOD.findall(head)).decode().upper().split()) or None,
        resolution=(float(resolution[1]) if resolution else parsed.resolution) or None,
        r_free=(float(r_free[1]) or None) if r_free else None,
        revision=max(revisions, default=None),
        obsolete=b"\nOBSLTE" in head,
        cut_short=b"\nSEQRES" in head and data[-400:].rstrip().rpartition(b"\n")[2].startswith(_ATOM_RECORDS),
    )


def _binary_cif_block(path: PathLike, data: bytes) -> gemmi.cif.Block:
    try:
        from biotite import DeserializationError
        from biotite.structure.io.pdbx import BinaryCIFFile
    except ImportError:
        raise InputError(f"{path}: to read BinaryCIF, install protein-kb with the extra 'bcif'") from None
    block = gemmi.cif.Block("entry")
    try:
        for name, category in BinaryCIFFile.read(io.BytesIO(data)).block.items():
            columns = {tag: column.as_array(str).tolist() for tag, column in category.items()}
            quoted = {
                tag: [text if text in ("?", ".") else gemmi.cif.quote(text) for text in texts]
                for tag, texts in columns.items()
            }
            block.set_mmcif_category(f"_{name}", quoted, raw=True)
    except (DeserializationError, KeyError, TypeError) as error:
        raise ValueError(f"damaged BinaryCIF: {error}") from None
    return block


def _parse_mmcif(block: gemmi.cif.Block) -> tuple[gemmi.Structure, Header]:
    def texts(*tags: str) -> list[str]:
        values = (value for tag in tags for value in block.find_values(tag))
        return [gemmi.cif.as_string(value) for value in values if not gemmi.cif.is_null(value)]

    methods = texts("_exptl.method")
    # A joint X-ray and neutron entry has a row for each.
    kinds = [kind.upper() for kind in texts("_refine.pdbx_refine_id")]
    row = kinds.index("X-RAY DIFFRACTION") if "X-RAY DIFFRACTION" in kinds else 0

    def refined(tag: str) -> float | None:
        values = [gemmi.cif.as_number(value) for value in block.find_values(tag)]
        return values[row] if row < len(values) and values[row] > 0 else None

    parsed = gemmi.make_structure_from_block(block)
    dates = texts("_pdbx_audit_revision_history.revision_date", "_database_PDB_rev.date")
    return parsed, Header(
        entry_id=next(iter(texts("_entry.id")), None),
        method="; ".join(dict.fromkeys(methods)).upper() or None,
        resolution=refined("_refine.ls_d_res_high") or refined("_reflns.d_resolution_high"),
        r_free=refined("_refine.ls_R_factor_R_free"),
        revision=max(dates, default=None),
        obsolete=texts("_pdbx_database_status.status_code") == ["OBS"],
    )


def _segments(model: gemmi.Model) -> np.ndarray | None:
    """Each atom's segment name, which the flat arrays lack; None if the file has none."""
    if not any(len(chain) and chain[0].segment for chain in model):
        return None
    residues = [residue for chain in model for residue in chain]
    return np.repeat([residue.segment for residue in residues], [len(residue) for residue in residues])


def _text(codes: np.ndarray) -> np.ndarray:
    """Rows of NUL-padded ASCII codes as strings."""
    return codes.view(np.uint8).astype(np.uint32).view(f"U{codes.shape[1]}")[:, 0]


def _changes(*columns: np.ndarray) -> np.ndarray:
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def _structure(
    flat: gemmi.FlatStructure, rows: slice, segments: np.ndarray | None, observed_only: bool
) -> Structure:
    chains, names, residue_names = (
        np.asarray(column)[rows] for column in (flat.chain_ids, flat.atom_names, flat.residue_names)
    )
    numbers, insertions, occupancy = flat.resnums[rows], flat.icodes[rows], flat.occ[rows]
    labels: list[np.ndarray] = [
        chains.view(np.int64)[:, 0],
        numbers,
        insertions,
        *([] if segments is None else [segments]),
    ]
    new_position = _changes(*labels)
    kept = np.ones(len(numbers), bool)
    if observed_only:
        # A file with no occupancy at all is a model that left the column empty.
        kept = (flat.elements[rows] != 1) & ((occupancy > 0) | ~occupancy.any())
    if (altlocs := flat.altlocs[rows]).any():
        kept &= _best_conformer(np.cumsum(new_position) - 1, altlocs, occupancy, _text(names))
    atoms = np.flatnonzero(kept)
    starts = _changes(np.cumsum(new_position)[atoms], residue_names.view(np.int64)[atoms, 0])
    heads = atoms[starts]
    segment = np.full(len(heads), "") if segments is None else segments[heads]
    chain = _text(chains[heads])
    structure = Structure(
        chain=np.where(chain == "", segment, chain),
        segment=segment,
        number=numbers[heads].astype(int),
        insertion=_text(np.where(insertions[heads] == ord(" "), 0, insertions[heads])[:, None]),
        residue_name=_text(residue_names[heads]),
        residue=np.cumsum(starts) - 1,
        atom_name=_text(names.take(atoms, axis=0)),
        element=_ELEMENTS[flat.elements[rows][atoms]],
        b_factor=flat.b_iso[rows][atoms].astype(float),
        xyz=flat.pos[rows][atoms],
    )
    if not observed_only:
        structure = _with_amino_acid_elements(structure)
    return _in_chain_order(structure, flat.het_flags[rows][heads] == ord("H"))


_ELEMENTS = np.array([gemmi.Element(number).name.upper() for number in range(119)] + ["H"])  # the last is D


def _with_amino_acid_elements(structure: Structure) -> Structure:
    """Without an element column, a left-justified CA or HG would pass for calcium or mercury."""
    letters = np.char.lstrip(structure.atom_name, "0123456789").astype("U1")
    known = (structure.types[structure.residue] != OTHER) & np.isin(letters, list("HCNOS"))
    return replace(
        structure, element=np.where(known & (structure.atom_name != "SE"), letters, structure.element)
    )


def _best_conformer(
    position: np.ndarray, altlocs: np.ndarray, occupancy: np.ndarray, names: np.ndarray
) -> np.ndarray:
    """Mask of the atoms of the most occupied conformer, and of those shared by all.

    Neighbours whose backbones are both split choose together, so that no peptide mixes two conformers.
    """
    split = np.flatnonzero(altlocs)
    positions, row = np.unique(position[split], return_inverse=True)
    labels, column = np.unique(altlocs[split], return_inverse=True)
    cell, shape = row * len(labels) + column, (len(positions), len(labels))
    atoms = np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape)
    mean = np.bincount(cell, occupancy[split], minlength=atoms.size).reshape(shape) / np.maximum(atoms, 1)
    split_n, split_c = (np.bincount(row, names[split] == name) > 0 for name in ("N", "C"))
    joined = (np.diff(positions) == 1) & split_c[:-1] & split_n[1:]
    starts = np.append(True, ~joined)
    of_run = np.add.reduceat(mean, np.flatnonzero(starts))[np.cumsum(starts) - 1]
    chosen = np.where(atoms > 0, of_run.round(4), -1.0).argmax(axis=1)
    kept = altlocs == 0
    kept[split] = column == chosen[row]
    return kept


def _in_chain_order(structure: Structure, hetero: np.ndarray) -> Structure:
    """Move amino acids back into their chain when a program has listed HETATM records after the rest."""
    stray = hetero & (structure.types != OTHER) & ~structure.in_peptide
    if not stray.any():
        return structure
    _, first, chain = np.unique(structure.chain, return_index=True, return_inverse=True)
    ordered = structure.take_residues(np.lexsort((structure.insertion, structure.number, first[chain])))
    return ordered if ordered.linked.sum() > structure.linked.sum() else structure
