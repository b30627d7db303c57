"""Downloading entries from a wwPDB site into a cache that is laid out like a mirror."""

import http.client
import os
import re
import time
import urllib.error
import urllib.request
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from kb.errors import InputError
from kb.files import MAX_BYTES, PathLike, read_bytes
from kb.parallel import Progress
from loaders.discovery import LeftOut
from loaders.identifiers import extended_id

SITE = "https://files.wwpdb.org/pub/pdb"
ATTEMPTS = 4
_FIRST_PAUSE, _LONGEST_PAUSE, _TIMEOUT = 0.5, 30.0, 30.0
_CONNECTIONS = 4
_FAILURES_IN_A_ROW = 8


@dataclass(frozen=True)
class Downloads:
    files: list[Path]
    cached: int
    """How many of the files were there already."""
    failed: list[LeftOut]


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "protein-kb" / "pdb"


def download(
    ids: Iterable[str],
    *,
    site: str | None = None,
    cache: PathLike | None = None,
    refresh: bool = False,
    progress: Progress | None = None,
) -> Downloads:
    """Fetch entries that the cache lacks. `site` defaults to `$KB_PDB_SITE`, then to the wwPDB's own."""
    site = (site or os.environ.get("KB_PDB_SITE") or SITE).rstrip("/")
    if not re.fullmatch(r"https?://[\w.\[\]:-]+(/[\w./~%+-]*)?", site, re.ASCII):
        raise InputError("the site must be an http or https address without a password, such as " + SITE)
    names = list(ids)
    if wrong := [name for name in names if not extended_id(name)]:
        raise InputError(f"{wrong[0]!r} is not a PDB id, such as 1UBQ or pdb_00001ubq")
    wanted = list(dict.fromkeys(filter(None, map(extended_id, names))))
    fetcher = _Fetcher(site, Path(cache) if cache else default_cache())
    held = {} if refresh else {pdb_id: file for pdb_id in wanted if (file := fetcher.cached(pdb_id))}
    files, failed = list(held.values()), []
    pool = ThreadPoolExecutor(_CONNECTIONS)
    try:
        for result in pool.map(fetcher.fetch, [pdb_id for pdb_id in wanted if pdb_id not in held]):
            if isinstance(result, Path):
                files.append(result)
            else:
                failed.append(result)
            if progress:
                progress(len(files) + len(failed), len(wanted))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return Downloads(files, len(held), failed)


def archive_paths(pdb_id: str) -> list[str]:
    """Where a site may keep an entry. An id without a short form exists only in the newer layout."""
    middle, short = pdb_id[-3:-1], pdb_id.removeprefix("pdb_0000")
    extended = f"data/entries/{middle}/{pdb_id}/structures/{pdb_id}.cif.gz"
    if len(short) > 4:
        return [extended]
    divided = "data/structures/divided"
    return [f"{divided}/mmCIF/{middle}/{short}.cif.gz", extended, f"{divided}/pdb/{middle}/pdb{short}.ent.gz"]


class _Fetcher:
    def __init__(self, site: str, cache: Path) -> None:
        self._site, self._cache = site, cache
        self._failures = 0

    def cached(self, pdb_id: str) -> Path | None:
        files = [file for path in archive_paths(pdb_id) if (file := self._cache / path).exists()]
        return max(files, key=lambda file: file.stat().st_mtime, default=None)

    def fetch(self, pdb_id: str) -> Path | LeftOut:
        if self._failures >= _FAILURES_IN_A_ROW:
            return LeftOut(pdb_id, f"not tried, as {self._site} keeps failing")
        for path in archive_paths(pdb_id):
            try:
                found = self._with_retries(f"{self._site}/{path}", self._cache / path)
            except (OSError, http.client.HTTPException, InputError) as error:
                self._failures += 1
                return LeftOut(pdb_id, f"download from {self._site} failed: {error}")
            self._failures = 0
            if found:
                return self._cache / path
        return LeftOut(pdb_id, f"not at {self._site}; it may be obsolete or not yet released")

    def _with_retries(self, url: str, file: Path) -> bool:
        """False if the site has no such file."""
        for attempt in range(ATTEMPTS):
            pause = _FIRST_PAUSE * 2**attempt
            try:
                _download(url, file)
                return True
            except urllib.error.HTTPError as error:
                if error.code in (404, 410):
                    return False
                if attempt == ATTEMPTS - 1 or (error.code < 500 and error.code not in (408, 416, 429)):
                    raise
                if (asked := error.headers.get("Retry-After", "")).isdecimal():
                    pause = min(int(asked), _LONGEST_PAUSE)
            except (OSError, http.client.HTTPException, InputError):
                if attempt == ATTEMPTS - 1:
                    raise
            time.sleep(pause)
        return False


def _download(url: str, file: Path) -> None:
    """Go on from where an earlier try stopped. The gzip checksum shows whether the pieces belong together."""
    partial = file.with_name(f".{file.name}.part")
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"User-Agent": "protein-kb"} | ({"Range": f"bytes={have}-"} if have else {})
    try:
        with urllib.request.urlopen(
            urllib.request.Request(url, headers=headers), timeout=_TIMEOUT
        ) as response:
            file.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("ab" if response.status == 206 else "wb") as target:
                while block := response.read1(1 << 16):
                    if target.write(block) + target.tell() > MAX_BYTES:
                        raise InputError("the file is larger than any entry")
            if response.length:
                raise ConnectionError("the connection closed before the end of the file")
        with partial.open("rb") as start:
            if start.read(2) != b"\x1f\x8b":
                raise InputError("the site sent something other than a gzip file")
        read_bytes(partial)
    except (InputError, urllib.error.HTTPError) as error:
        if isinstance(error, InputError) or error.code == 416:
            partial.unlink(missing_ok=True)
        raise
    partial.replace(file)
