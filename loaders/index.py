"""Lists that name chains and supply what headers lack: PISCES lists and tables."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from kb.errors import InputError
from kb.files import PathLike, read_text
from loaders.identifiers import FileName, extended_id, stem_of

_COLUMNS = {
    **dict.fromkeys(["file", "filename", "path"], "file"),
    **dict.fromkeys(["pdbid", "pdb", "id", "entry", "entryid", "pdbcode"], "id"),
    **dict.fromkeys(["pdbchain", "ids"], "id and chain"),
    **dict.fromkeys(["chain", "chains", "chainid"], "chain"),
    **dict.fromkeys(["method", "exptl"], "method"),
    **dict.fromkeys(["resolution", "resol"], "resolution"),
    **dict.fromkeys(["rfree", "freerfac", "freervalue"], "r_free"),
    **dict.fromkeys(["cath", "superfamily"], "superfamily"),
}
_PISCES_COLUMNS = ["id and chain", "length", "method", "resolution", "r", "r_free"]
_ID_AND_CHAIN = re.compile(r"(pdb_[0-9a-z]{8}|[1-9][0-9a-z]{3})[_:.]?(\w{0,4})", re.IGNORECASE)
_UNKNOWN = ("", "na", "n/a", "nan", "null", "none", "-", "?", ".")


@dataclass(frozen=True)
class Listing:
    """One row; None where it is silent."""

    pdb_id: str | None
    chains: tuple[str, ...]
    """Empty for all chains."""
    method: str | None
    resolution: float | None
    r_free: float | None
    superfamily: str | None


@dataclass(frozen=True)
class Index:
    by_file: dict[str, list[Listing]]
    by_id: dict[str, list[Listing]]
    """The rows that name no file."""

    @property
    def ids(self) -> list[str]:
        listed = (row.pdb_id for rows in self.by_file.values() for row in rows if row.pdb_id)
        return [*self.by_id, *listed]

    def find(self, name: FileName) -> list[Listing]:
        return self.by_file.get(name.stem) or self.by_id.get(name.pdb_id or "", [])


def read_index(path: PathLike) -> Index:
    by_file, by_id = defaultdict(list), defaultdict(list)
    for line, row in _rows(path):
        where = f"{path}, line {line}"
        name, chains = row.get("id", ""), re.findall(r"\w+", row.get("chain", ""))
        if joined := _ID_AND_CHAIN.fullmatch(row.get("id and chain", name)):
            name, chains = joined[1], chains or ([joined[2]] if joined[2] else [])
        pdb_id = extended_id(name)
        if not pdb_id and not row.get("file"):
            raise InputError(f"{where}: {row.get('id and chain', name)!r} is not a PDB id")
        method = row.get("method", "").upper()
        listing = Listing(
            pdb_id,
            tuple(chains),
            None if method.lower() in _UNKNOWN else re.sub(r"^X.?RAY$", "X-RAY DIFFRACTION", method),
            _number(row.get("resolution", ""), where),
            _number(row.get("r_free", ""), where),
            row.get("superfamily") or None,
        )
        if row.get("file"):
            by_file[stem_of(re.split(r"[/\\]", row["file"])[-1])].append(listing)
        else:
            by_id[pdb_id or ""].append(listing)
    if not by_file and not by_id:
        raise InputError(f"{path}: no rows; expected a PISCES list, or a table with a file or pdb_id column")
    return Index(dict(by_file), dict(by_id))


def _rows(path: PathLike) -> Iterator[tuple[int, dict[str, str]]]:
    """Rows by column name. Lines above the header are titles; a PISCES list may have no header."""
    columns: list[str] = []
    delimiter = ""
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if not line.strip(' \t,;"') or (columns and line.lstrip().startswith("#")):
            continue
        if not columns:
            delimiter = next((mark for mark in "\t;,|" if mark in line.strip()), "")
        cells = _split(line, delimiter, f"{path}, line {number}")
        names = [_COLUMNS.get(re.sub(r"\(.*|[^a-z0-9]", "", cell.lower()), "") for cell in cells]
        is_header = {"file", "id", "id and chain"} & set(names) and (
            delimiter or 2 * names.count("") < len(names)
        )
        if is_header and columns in ([], names):
            columns = names
            continue
        if not columns and _ID_AND_CHAIN.fullmatch(cells[0]) and (len(cells) == 1 or cells[1].isdigit()):
            columns = _PISCES_COLUMNS
        if columns:
            if any(cells[len(columns) :]):
                raise InputError(f"{path}, line {number}: {len(cells)} values for {len(columns)} columns")
            yield number, dict(zip(columns, cells, strict=False))


def _split(line: str, delimiter: str, where: str) -> list[str]:
    try:
        cells = (
            next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if delimiter
            else line.split()
        )
    except csv.Error as error:
        raise InputError(f"{where}: {error}") from None
    return [cell.strip() for cell in cells]


def _number(text: str, where: str) -> float | None:
    if text.lower() in _UNKNOWN:
        return None
    if not re.fullmatch(r"([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]{1,2})?", text):
        raise InputError(f"{where}: {text!r} is not a number")
    return float(text.replace(",", ".")) or None
