"""The work behind the endpoints. What takes `Settings` opens the set itself, in a worker process."""

import io
import json
import re
import zipfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
from starlette.responses import Response

from kb.errors import InputError, StoreError
from kb.files import read_bytes
from kb.formats.exports import FORMATS, parse_segments, parse_separations
from kb.formats.secondary_structure import is_letters
from kb.formats.sequences import protein_of_sequence, read_protein
from kb.service.models import BoundsQuery, DistributionQuery, DownloadQuery
from kb.service.responses import CHECKSUM_HEADER, json_response
from kb.service.settings import MAX_RESIDUES, MAX_SEQUENCE_BYTES, MAX_UNPACKED_BYTES, Settings
from kb.statistics import contact_laws as laws
from kb.store.knowledge_base import KnowledgeBase, UnfitSetError
from kb.structure.atoms import Structure
from kb.structure.chemistry import AMINO_ACIDS
from kb.structure.selection import select_residues
from kb.tasks.export import Export, Scope, export_bounds, export_potentials

_COORDINATES = re.compile(rb"^(?:ATOM  |HETATM|[ \t]*_atom_site\.)", re.MULTILINE)
_POINTS = 40


def distribution(knowledge: KnowledgeBase, query: DistributionQuery) -> Response:
    if not query.non_local:
        found = knowledge.query(**query.model_dump(exclude={"ss", "non_local"}), secondary=query.ss)
    elif {query.via, query.separation, query.ss} == {None}:
        found = knowledge.query_non_local(
            **query.model_dump(exclude={"via", "separation", "ss", "non_local"})
        )
    else:
        raise InputError("non_local goes with none of via, separation and ss")
    return json_response(found, found.statistics)


def measured_distribution(settings: Settings, query: DistributionQuery) -> Response:
    with settings.open() as knowledge:
        return distribution(knowledge, query)


def contact_laws(settings: Settings, definition: str) -> Response:
    with settings.open() as knowledge:
        chains, status = knowledge.chain_contacts(definition), knowledge.status()
    try:
        fitted = laws.fit_laws(chains)
    except StoreError as error:
        raise UnfitSetError(str(error)) from None
    domains, middling = (
        laws.whole_chains(chains, span) for span in (laws.DOMAIN_LENGTHS, laws.CURVE_LENGTHS)
    )
    observed = {
        "total": _binned(*np.array([(chain.length, chain.count) for chain in domains]).T),
        "per_residue": _binned(*laws.rank_points(middling)),
        "per_separation": _binned(*laws.separation_points(middling)),
    }
    context = {"definition": definition, "paper": laws.PAPER_LAWS, "observed": observed, "statistics": status}
    return json_response(asdict(fitted) | context, status)


def _binned(x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    sizes, sums_x, sums_y = (np.histogram(x, _POINTS, weights=weights)[0] for weights in (None, x, y))
    filled = sizes > 0
    return {"x": sums_x[filled] / sizes[filled], "y": sums_y[filled] / sizes[filled]}


def contact_potential(settings: Settings, definition: str) -> Response:
    from kb.tasks import contacts_maps

    with settings.open() as knowledge:
        result = contacts_maps.contact_potential(knowledge, definition=definition)
    return json_response({"residues": AMINO_ACIDS} | asdict(result), result.statistics)


def download(settings: Settings, query: DownloadQuery, content: bytes, folder: Path) -> Response:
    """`folder` is the caller's to remove, as this process may be killed."""
    structure, scope = _protein(content, folder), _scope(query)
    chosen = True if scope.residues is None else select_residues(structure, scope.residues)
    if (size := np.count_nonzero(structure.is_amino_acid & chosen)) > MAX_RESIDUES:
        raise InputError(
            f"{size:,} residues are over the service's limit of {MAX_RESIDUES:,}; "
            "choose a range of residues, or use `kb export`"
        )
    name, export = (
        ("bounds", export_bounds) if isinstance(query, BoundsQuery) else ("potentials", export_potentials)
    )
    options = query.model_dump(exclude={"sequence", *DownloadQuery.model_fields})
    with settings.open() as knowledge:
        path = name + FORMATS[query.format].extension
        return _attachment(export(structure, path, knowledge, format=query.format, scope=scope, **options))


def _protein(content: bytes, folder: Path) -> Structure:
    """A PDB, mmCIF or FASTA file, perhaps gzipped, or a bare sequence: told apart by content."""
    path = folder / "input"
    try:
        path.write_bytes(content)
        content = read_bytes(path, limit=MAX_UNPACKED_BYTES).removeprefix(b"\xef\xbb\xbf")
        if not _COORDINATES.search(content.replace(b"\r", b"\n")):
            if b"\0" in content:
                raise InputError("the input is binary; send PDB, mmCIF or FASTA text")
            if b"\n" not in content and (b"ATOM  " in content or b"_atom_site." in content):
                raise InputError("the input has lost its line ends; with curl, use --data-binary and not -d")
            if len(content) > MAX_SEQUENCE_BYTES:
                raise InputError(
                    f"the input has no atoms, and the limit is {MAX_SEQUENCE_BYTES >> 10} kB for sequences"
                )
            if b">" not in content:
                return protein_of_sequence(content.decode(errors="replace"))
            path = path.rename(path.with_suffix(".fasta"))
        return read_protein(path)
    except InputError as error:
        raise InputError(str(error).replace(str(path), "the input")) from None


def _scope(query: DownloadQuery) -> Scope:
    secondary = "".join((query.ss or "").split()) or None
    # Anything else would be taken for the name of a file on the server.
    if secondary not in (None, "structure") and not is_letters(secondary or ""):
        raise InputError("ss must be a letter (H, E or C) for each residue, or 'structure'")
    return Scope(
        separations=parse_separations(query.separations),
        residues=query.residues or None,
        secondary=secondary,
        cis=query.cis or None,
        segments=parse_segments(query.segments or ""),
    )


def _attachment(export: Export) -> Response:
    path, text = next(iter(export.files.items()))
    if len(export.files) == 1:
        body, kind = text.encode(), "text/plain"
    else:
        path, body, kind = path.with_suffix(".zip"), _zipped(export.files), "application/zip"
    headers = {
        "content-disposition": f'attachment; filename="{path.name}"',
        CHECKSUM_HEADER: export.statistics.checksum,
        "kb-distances": str(export.distances),
        "kb-instructions": json.dumps(export.instructions),
        "kb-warnings": json.dumps(export.warnings),
    }
    return Response(body, headers=headers, media_type=kind)


def _zipped(files: dict[Path, str]) -> bytes:
    with io.BytesIO() as buffer:
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for path, text in files.items():
                archive.writestr(path.as_posix(), text)
        return buffer.getvalue()
