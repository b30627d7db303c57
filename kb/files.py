"""Reading files that may be gzipped, and writing files that appear whole or not at all."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import cast

from isal import igzip, isal_zlib

from kb.errors import InputError

PathLike = str | os.PathLike[str]

MAX_BYTES = 1 << 30
"""The most that an input may hold after decompression."""
GZIP_ERRORS = cast(tuple[type[Exception], ...], (EOFError, igzip.BadGzipFile, isal_zlib.error))
_BLOCK = 1 << 16


def read_bytes(path: PathLike, *, limit: int = MAX_BYTES) -> bytes:
    """A file's content, decompressed if it is gzipped."""
    blocks: list[bytes] = []
    try:
        with Path(path).open("rb") as file:
            stream = igzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            while block := stream.read(_BLOCK):
                blocks.append(block)
                if len(blocks) * _BLOCK > limit + _BLOCK:
                    raise InputError(f"{path}: larger than the limit of {limit >> 20} MB")
    except GZIP_ERRORS as error:
        raise InputError(f"{path}: damaged or truncated gzip data ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return b"".join(blocks)


def read_text(path: PathLike, *, limit: int = MAX_BYTES, lenient: bool = False) -> str:
    """A UTF-8 file's content, decompressed if it is gzipped.

    `lenient` replaces other bytes, which suits formats whose syntax is ASCII but whose comments may not be.
    """
    try:
        return read_bytes(path, limit=limit).decode("utf-8-sig", "replace" if lenient else "strict")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def extension(path: PathLike) -> str:
    """The lower-case extension that names a file's format: `.cif` for `1ABC.CIF.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if target.exists() and not target.is_file():  # a pipe or device, such as /dev/stdout
        yield target
        return
    target = target.resolve()
    scratch = target.with_name(f".{os.urandom(4).hex()}.{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if scratch.exists():
            scratch.unlink()


def write_texts(texts: Mapping[Path, str]) -> None:
    """Write files that belong together, gzipped where the name says so; none appears if one fails."""
    with ExitStack() as stack:
        for path, text in texts.items():
            data = igzip.compress(text.encode(), mtime=0) if path.suffix == ".gz" else text.encode()
            stack.enter_context(replacing(path)).write_bytes(data)
