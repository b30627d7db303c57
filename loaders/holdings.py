"""What a mirror's own lists say is current and what is obsolete."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from kb.errors import InputError
from kb.files import read_text
from loaders.identifiers import extended_id

_LEVELS_UP = 4
"""A user may name a folder as deep as data/structures/divided/mmCIF."""


@dataclass(frozen=True)
class Holdings:
    current: set[str]
    successors: dict[str, list[str]]
    """For each obsolete entry, those that replace it."""

    @property
    def obsolete(self) -> set[str]:
        return self.successors.keys() - self.current


def read_holdings(mirror: Path) -> Holdings:
    mirror = mirror.resolve()
    inside = next((n for n, name in enumerate(reversed(mirror.parts[-_LEVELS_UP:])) if name == "data"), None)
    roots = [
        mirror,
        mirror / "pub/pdb",
        mirror / "pdb",
        *([] if inside is None else [mirror.parents[inside]]),
    ]
    holdings = Holdings(set(), {})
    for root in roots:
        holdings.current.update(_by_id(root / "holdings/released_structures_last_modified_dates.json.gz"))
        if (table := root / "data/status/obsolete.dat").exists():
            for line in re.findall(r"^OBSLTE +\S+ +(.+)", read_text(table, lenient=True), re.MULTILINE):
                if ids := _ids(line.split()):
                    holdings.successors[ids[0]] = ids[1:]
        for pdb_id, facts in _by_id(root / "holdings/all_removed_entries.json.gz").items():
            named = facts.get("superseded_by") if isinstance(facts, dict) else None
            holdings.successors[pdb_id] = _ids(re.findall(r"\w+", str(named))) or holdings.successors.get(
                pdb_id, []
            )
    return holdings


def _ids(names: list[str]) -> list[str]:
    return [pdb_id for name in names if (pdb_id := extended_id(name))]


def _by_id(path: Path) -> dict[str, object]:
    if not path.exists():
        return {}
    try:
        return {
            pdb_id: facts
            for name, facts in json.loads(read_text(path)).items()
            if (pdb_id := extended_id(name))
        }
    except (ValueError, AttributeError, RecursionError):
        raise InputError(
            f"{path}: not a JSON object by entry id; is the mirror still being copied?"
        ) from None
