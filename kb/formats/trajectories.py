"""DCD and XTC trajectories, read in blocks through MDTraj."""

import ctypes
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip

from kb.errors import InputError
from kb.files import GZIP_ERRORS, PathLike, extension

TRAJECTORY_EXTENSIONS = (".dcd", ".xtc")
_ATOMS_PER_BLOCK = 1_000_000
_NANOMETRE = 10.0


def read_trajectory(
    path: PathLike, atoms: np.ndarray, total_atoms: int, *, warn: Callable[[str], None]
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Yield blocks of the chosen atoms, shape (frames, atoms, 3), each with its boxes or None.

    Boxes have shape (frames, 3, 3), with edges as rows. Both are in angstrom.
    """
    try:
        from mdtraj.formats import DCDTrajectoryFile, XTCTrajectoryFile
    except ImportError:
        raise InputError(f"{path}: reading it needs MDTraj: pip install 'protein-kb[trajectory]'") from None
    is_dcd, frames = extension(path) == ".dcd", 0
    with _uncompressed(path) as plain, ExitStack() as stack, tempfile.TemporaryFile() as chatter:
        try:
            with _printing_to(chatter):
                file = stack.enter_context((DCDTrajectoryFile if is_dcd else XTCTrajectoryFile)(str(plain)))
            while True:
                with _printing_to(chatter):
                    # One frame first: the topology's size may be wrong, and with it that of a block.
                    xyz, *rest = file.read(_ATOMS_PER_BLOCK // total_atoms + 1 if frames else 1)
                if not len(xyz):
                    break
                xyz = _chosen(path, xyz, atoms, total_atoms, frames)
                frames += len(xyz)
                boxes = _dcd_boxes(*rest) if is_dcd else rest[2]
                scale = 1.0 if is_dcd else _NANOMETRE
                yield xyz * scale, None if boxes is None else boxes.astype(float) * scale
        except (OSError, RuntimeError, ValueError):
            kind = extension(path)[1:].upper()
            raise InputError(f"{path}: not a readable {kind} file; it is damaged or cut short") from None
        if not frames:
            raise InputError(f"{path}: no frames")
        chatter.seek(0)
        if b"header claims" in chatter.read():
            warn(f"{path}: it has {frames:,} frames, not as many as its header says; is it cut short?")


def _chosen(path: PathLike, xyz: np.ndarray, atoms: np.ndarray, total_atoms: int, before: int) -> np.ndarray:
    if xyz.shape[1] != total_atoms:
        raise InputError(
            f"{path} has {xyz.shape[1]:,} atoms but its topology has {total_atoms:,}; "
            "give a PDB or mmCIF file with the same atoms in the same order"
        )
    xyz = xyz[:, atoms]
    if not (sound := np.isfinite(xyz).all(axis=(1, 2))).all():
        raise InputError(f"{path}: frame {before + sound.argmin() + 1} has coordinates that are not numbers")
    return xyz


def _dcd_boxes(lengths: np.ndarray | None, angles: np.ndarray | None) -> np.ndarray | None:
    from mdtraj.utils import lengths_and_angles_to_box_vectors

    if lengths is None or angles is None or not (angles > 2 * np.pi).all():
        return None
    return np.stack(lengths_and_angles_to_box_vectors(*lengths.T, *angles.T), axis=-2).reshape(-1, 3, 3)


@contextmanager
def _uncompressed(path: PathLike) -> Iterator[Path]:
    """MDTraj opens plain files by name, and a trajectory may be too large to unpack in memory."""
    with ExitStack() as stack:
        plain = Path(path)
        try:
            with plain.open("rb") as file:
                if file.peek(2)[:2] == b"\x1f\x8b":
                    plain = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "trajectory"
                    with plain.open("wb") as copy:
                        shutil.copyfileobj(igzip.open(file), copy)
        except GZIP_ERRORS as error:
            raise InputError(f"{path}: damaged or truncated gzip data ({error})") from None
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        yield plain


@contextmanager
def _printing_to(sink: IO[Any]) -> Iterator[None]:
    """MDTraj's C readers print to standard output, where they would corrupt a result."""
    flush = (ctypes.cdll.ucrtbase if sys.platform == "win32" else ctypes.CDLL(None)).fflush
    flush(None)
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in saved:
            os.dup2(sink.fileno(), stream)
        yield
    finally:
        flush(None)
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)
