"""Square matrices as TSV, CSV or NumPy files."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from isal import igzip

from kb.errors import InputError
from kb.files import PathLike, extension, read_bytes, read_text, replacing

_SEPARATORS = {".tsv": "\t", ".csv": ",", ".txt": " ", ".dat": " ", ".mat": " "}
MATRIX_EXTENSIONS = (*_SEPARATORS, ".npy")
MAX_ROWS = 10_000


def check_matrix_name(path: PathLike) -> None:
    if extension(path) not in MATRIX_EXTENSIONS:
        raise InputError(f"{path}: unknown matrix format; use .tsv, .csv, .txt or .npy")


def matrix_lines(matrix: np.ndarray, separator: str = "\t") -> Iterator[str]:
    """Bare numbers, with enough digits to give coordinates back."""
    template = separator.join(["%.8g"] * matrix.shape[1]) + "\n"
    return (template % tuple(row.tolist()) for row in matrix)


def write_matrix(path: PathLike, matrix: np.ndarray) -> None:
    check_matrix_name(path)
    opener = igzip.open if Path(path).suffix == ".gz" else open
    with replacing(path) as scratch, opener(scratch, "wb") as file:
        if extension(path) == ".npy":
            np.save(file, matrix)
        else:
            file.writelines(line.encode() for line in matrix_lines(matrix, _SEPARATORS[extension(path)]))


def read_distance_matrix(path: PathLike) -> np.ndarray:
    """A symmetric matrix with a zero diagonal. A text file may have titles, and row and column labels."""
    return checked_distances(_read_npy(path) if extension(path) == ".npy" else _read_table(path), path)


def checked_distances(matrix: np.ndarray, path: PathLike) -> np.ndarray:
    """The matrix made exactly symmetric; `path` names it in complaints."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or len(matrix) < 3:
        raise InputError(
            f"{path}: a square matrix of 3 or more rows is needed, not one of shape {matrix.shape}"
        )
    slack = 1e-3 * np.abs(np.nan_to_num(matrix, posinf=0, neginf=0)).mean()
    with np.errstate(invalid="ignore"):
        asymmetry = np.abs(matrix - matrix.T)
    faults = {
        "is not a distance": ~((matrix >= 0) & (matrix < 1e12)),
        "is on the diagonal but not 0": np.diag(matrix.diagonal() > slack),
        "differs from its mirror image across the diagonal": asymmetry > slack,
    }
    for fault, where in faults.items():
        if where.any():
            row, column = np.unravel_index(where.argmax(), where.shape)
            raise InputError(f"{path}: {matrix[row, column]:g} in row {row + 1}, column {column + 1} {fault}")
    if not matrix.any():
        raise InputError(f"{path}: all the distances are 0")
    return (matrix + matrix.T) / 2


def _read_npy(path: PathLike) -> np.ndarray:
    try:
        return np.lib.format.read_array(io.BytesIO(read_bytes(path))).astype(float, casting="same_kind")
    except (ValueError, TypeError, EOFError):
        raise InputError(f"{path}: not a NumPy file of real numbers") from None


def _read_table(path: PathLike) -> np.ndarray:
    lines = {
        number: line
        for number, line in enumerate(read_text(path).splitlines(), start=1)
        if re.search(r"\d", line) and not line.lstrip().startswith("#")
    }
    if not lines or len(lines) > MAX_ROWS + 100:
        raise InputError(f"{path}: expected from 3 to {MAX_ROWS:,} rows of numbers, found {len(lines):,}")
    middle = list(lines.values())[len(lines) // 2]
    separator = next((mark for mark in "\t;|" if mark in middle.strip()), "," if "," in middle else None)
    try:
        rows = {number: _cells(line, separator) for number, line in lines.items()}
    except csv.Error as error:
        raise InputError(f"{path}: not a table of numbers ({error})") from None
    *_, last = rows.values()
    size = len(last) - _has_row_labels(list(rows.values()))
    if sum(len(cells) == len(last) for cells in rows.values()) > size + 2:
        raise InputError(f"{path}: the matrix is not square: {len(rows):,} rows of {size:,} values")
    matrix = []
    for number, cells in list(rows.items())[-size:] if size else rows.items():
        if len(cells) != len(last):
            raise InputError(f"{path}, line {number}: {len(cells)} values, but the last row has {len(last)}")
        try:
            matrix.append(np.array(cells[-size:], float))
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    return np.array(matrix)


def _cells(line: str, separator: str | None) -> list[str]:
    if separator != ",":
        line = line.replace(",", ".")  # decimal commas
    if separator is None:
        return line.split()
    return [
        cell for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if cell.strip()
    ]


def _has_row_labels(rows: list[list[str]]) -> bool:
    """Labels are words, or ascending whole numbers."""
    try:
        float(rows[-1][0])
    except ValueError:
        return True
    square = rows[-len(rows[-1]) :]
    # The first column of a symmetric matrix, whatever it holds; labels have a word in the corner.
    if square[0] == [row[0] for row in square] and not square[0][0].strip()[0].isalpha():
        return False
    firsts = [row[0].strip() for row in rows[1 - len(rows[-1]) :]]
    return all(map(str.isdecimal, firsts)) and bool(
        (np.diff(np.array(firsts, float).clip(max=1e18)) > 0).all()
    )
