"""Which database a command uses."""

import os
import re
from pathlib import Path

from kb.errors import InputError
from kb.files import PathLike

BUNDLED = "bundled"
DEFAULT_SET = "default"


def named_database(db: PathLike | None) -> str | None:
    """The database that the user has named, by argument or environment."""
    if db is not None and not str(db).strip():
        raise InputError("the database name is empty")
    return os.fspath(db) if db is not None else os.environ.get("KB_DATABASE_URL") or None


def is_snapshot(db: str) -> bool:
    return db == BUNDLED or (db.endswith(".npz") and "://" not in db)


def own_database() -> Path:
    """The user's own SQLite file, which need not exist."""
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "protein-kb" / "kb.sqlite"


def checked_set_name(name: str | None) -> str:
    if name is not None and not re.fullmatch(r"\w[\w.+ -]{0,62}", name):
        raise InputError(f"{name!r} cannot name a set: use up to 63 letters, digits, spaces and _ . + -")
    return name or DEFAULT_SET
