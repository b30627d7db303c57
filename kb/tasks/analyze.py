"""Matrices, spectra and elastic networks of one structure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kb.analysis.modes import Modes, check_dense
from kb.analysis.residues import ca_trace, describe_residues, protein_residues
from kb.analysis.shape import correlation, principal_coordinates, standardised
from kb.errors import InputError
from kb.files import PathLike, extension
from kb.formats import COORDINATE_EXTENSIONS
from kb.formats.coordinate_writer import write_models
from kb.formats.coordinates import read_structure
from kb.formats.matrices import MATRIX_EXTENSIONS, checked_distances, read_distance_matrix, write_matrix
from kb.formats.nmd import write_nmd
from kb.structure.atoms import Structure

if TYPE_CHECKING:
    from kb.analysis.spectrum import DistanceErrors, Spectrum

Source = PathLike | Structure
"""A PDB or mmCIF file, of which the first model is used, or a structure."""


def reported(result: Any) -> dict[str, Any]:
    """A result's fields, without those marked `repr=False`, which are objects for use from Python."""
    return {part.name: getattr(result, part.name) for part in fields(result) if part.repr}


def source_name(source: Source) -> str:
    return "structure" if isinstance(source, Structure) else str(source)


@contextmanager
def about(name: object) -> Iterator[None]:
    """Put the name of the file before any complaint about its content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def load_protein(source: Source, chains: Sequence[str] = ()) -> Structure:
    """The amino acids that have a CA; there are at least three."""
    structure = source if isinstance(source, Structure) else read_structure(source)
    with about(source_name(source)):
        residues = protein_residues(structure, chains)
        if len(residues) < 3:
            raise InputError(f"at least 3 amino acids with a CA are needed, not {len(residues)}")
    return structure.take_residues(residues)


def residue_labels(structure: Structure) -> list[str]:
    return [structure.residue_label(residue) for residue in range(len(structure.number))]


@dataclass(frozen=True, eq=False)
class MatrixResult:
    file: str
    kind: str
    by: str
    cutoff: float | None
    residues: list[str]
    matrix: np.ndarray


def analyze_matrix(
    source: Source,
    *,
    kind: str = "distance",
    by: str = "ca",
    cutoff: float | None = None,
    chains: Sequence[str] = (),
) -> MatrixResult:
    """A matrix of one of `kb.analysis.matrices.KINDS`, measured `by` ca, side-chain or heavy atoms."""
    from kb.analysis.matrices import CONTACT_CUTOFFS, residue_matrix

    if by not in CONTACT_CUTOFFS:
        raise InputError(f"cannot measure by {by!r}; use one of {', '.join(CONTACT_CUTOFFS)}")
    protein, name = load_protein(source, chains), source_name(source)
    cutoff = CONTACT_CUTOFFS[by] if cutoff is None else cutoff
    with about(name):
        matrix = residue_matrix(protein, kind=kind, by=by, cutoff=cutoff)
    return MatrixResult(
        name, kind, by, cutoff if "contact" in kind else None, residue_labels(protein), matrix
    )


@dataclass(frozen=True, eq=False)
class SpectrumResult:
    file: str
    residues: list[str]
    eigenvalues: np.ndarray
    """Of the squared distance matrix, in square angstrom, the largest in size first."""
    eigenvectors: np.ndarray
    errors: "DistanceErrors"
    r2_correlation: float
    """Between the dominant eigenvector and r^2."""
    coordinates: np.ndarray
    """Those of the structure, or those recovered from the matrix."""
    coordinate_error: float
    """The RMS difference of their distances from the matrix's; 0 for a structure."""
    warnings: list[str]
    spectrum: "Spectrum" = field(repr=False)
    trace: Structure = field(repr=False)


def analyze_spectrum(
    source: Source | np.ndarray, *, squared: bool = False, chains: Sequence[str] = ()
) -> SpectrumResult:
    """The eigen-terms for a structure's CA atoms, or for a matrix of distances or `squared` ones."""
    from scipy.spatial.distance import pdist, squareform

    from kb.analysis import spectrum as spectra

    if isinstance(source, Structure) or not (
        isinstance(source, np.ndarray) or extension(source) in MATRIX_EXTENSIONS
    ):
        name, trace = source_name(source), ca_trace(load_protein(source, chains))
        spectrum, distances, misfit = spectra.spectrum_of_points(trace.xyz), None, 0.0
    else:
        name, given = (
            ("matrix", checked_distances(source, "matrix"))
            if isinstance(source, np.ndarray)
            else (str(source), read_distance_matrix(source))
        )
        distances = np.sqrt(given) if squared else given
        spectrum, xyz = spectra.spectrum_of_matrix(distances), spectra.points_of_matrix(distances)
        trace = ca_trace(Structure.from_sequences({"A": "X" * len(xyz)})).moved_to(xyz)
        misfit = float(np.sqrt(np.mean((pdist(xyz) - squareform(distances, checks=False)) ** 2)))
    hint = "" if squared else ". If they are squares, say --squared"
    r2 = (principal_coordinates(trace.xyz) ** 2).sum(axis=1)
    return SpectrumResult(
        name,
        residue_labels(trace),
        spectrum.eigenvalues,
        spectrum.eigenvectors,
        spectra.distance_errors(spectrum, trace.xyz, distances),
        correlation(spectrum.eigenvectors[0], r2),
        trace.xyz,
        misfit,
        [f"{name}: no points in space have these distances; the best miss by {misfit:.2f} A (RMS){hint}"]
        * (misfit > 0.1),
        spectrum,
        trace,
    )


def write_reconstruction(path: PathLike, result: SpectrumResult, *, terms: int = 5) -> None:
    """Write the distances that the first terms give, or the coordinates, by the file's extension."""
    if extension(path) in MATRIX_EXTENSIONS:
        check_dense(len(result.residues))
        distances = result.spectrum.distances(terms)
        np.fill_diagonal(distances, 0)
        write_matrix(path, distances)
    elif terms < 5:
        raise InputError(f"{path}: fewer than five terms give a matrix, not coordinates; write .tsv or .npy")
    else:
        write_models(path, [result.trace])


@dataclass(frozen=True, eq=False)
class NetworkResult:
    file: str
    model: str
    cutoff: float
    springs: int
    pieces: list[str]
    """The residues of each connected piece, the largest first."""
    zero_modes: int
    eigenvalues: np.ndarray
    """Non-zero and ascending, for unit springs."""
    collectivity: np.ndarray
    residues: list[str]
    fluctuations: np.ndarray
    """Summed over the modes found, in units of kT / spring constant."""
    b_factors: np.ndarray
    fitted_b_factors: np.ndarray | None
    """The least-squares line from fluctuations to B-factors; None if the file's are all alike."""
    b_factor_correlation: float | None
    warnings: list[str]
    modes: Modes = field(repr=False)
    trace: Structure = field(repr=False)


def analyze_gnm(
    source: Source, *, modes: int | None = 20, cutoff: float | None = None, chains: Sequence[str] = ()
) -> NetworkResult:
    """The slowest modes (`None`: all) of the Gaussian network of the CA atoms. The cutoff defaults to 10."""
    return _network("GNM", source, modes, cutoff, chains)


def analyze_anm(
    source: Source, *, modes: int | None = 20, cutoff: float | None = None, chains: Sequence[str] = ()
) -> NetworkResult:
    """The slowest modes (`None`: all) of the anisotropic network. The cutoff defaults to 15 angstrom."""
    return _network("ANM", source, modes, cutoff, chains)


def _network(
    model: str, source: Source, modes: int | None, cutoff: float | None, chains: Sequence[str]
) -> NetworkResult:
    from kb.analysis.elastic import ANM_CUTOFF, GNM_CUTOFF, anm, gnm

    name, trace = source_name(source), ca_trace(load_protein(source, chains))
    solve, default = (gnm, GNM_CUTOFF) if model == "GNM" else (anm, ANM_CUTOFF)
    cutoff = default if cutoff is None else cutoff
    with about(name):
        found = solve(trace.xyz, cutoff=cutoff, modes=modes)
    pieces = [describe_residues(trace, piece) for piece in found.pieces]
    warnings = []
    if len(pieces) > 1:
        shown = "; ".join(pieces[:8]) + ("; ..." if len(pieces) > 8 else "")
        warnings.append(f"{name}: at {cutoff:g} A the network falls into {len(pieces)} pieces ({shown})")
    if loose := found.zero_modes - found.rigid_modes:
        warnings.append(f"{name}: {loose} zero modes are loose hinges; a larger cutoff would stiffen them")
    fluctuations = found.modes.fluctuations()
    measured = np.ptp(trace.b_factor) > 0
    return NetworkResult(
        name,
        model,
        cutoff,
        found.springs,
        pieces,
        found.zero_modes,
        found.eigenvalues,
        found.modes.collectivity(),
        residue_labels(trace),
        fluctuations,
        trace.b_factor,
        _fitted(fluctuations, trace.b_factor) if measured else None,
        correlation(fluctuations, trace.b_factor) if measured else None,
        warnings,
        found.modes,
        trace,
    )


def _fitted(fluctuations: np.ndarray, b_factors: np.ndarray) -> np.ndarray:
    """The intercept stands for the faster modes and the motion of the whole crystal."""
    scores = standardised(fluctuations)
    return b_factors.mean() + max(float(np.mean(scores * b_factors)), 0.0) * scores


def check_modes_name(path: PathLike) -> None:
    if extension(path) not in (".nmd", *COORDINATE_EXTENSIONS):
        raise InputError(f"{path}: unknown format for modes; use .nmd, or .pdb or .cif for an animation")


def write_modes(path: PathLike, trace: Structure, modes: Modes, *, mode: int = 1, rmsd: float = 2.0) -> None:
    """Write all modes to an `.nmd` file, or one period of `mode` (from 1) as PDB or mmCIF models.

    The animation strays `rmsd` angstrom from the structure. A Gaussian mode has no direction, so there the
    atoms stay still and the mode swings in the B column, from -99 to 99.
    """
    check_modes_name(path)
    if extension(path) == ".nmd":
        write_nmd(path, trace, modes.vectors, modes.variances, name=Path(path).name.partition(".")[0])
        return
    if not 1 <= mode <= len(modes):
        raise InputError(f"cannot animate mode {mode}: there are {len(modes)}")
    swings = modes.swings(mode - 1, rmsd=rmsd)
    if swings.shape[2] == 3:
        frames = [trace.moved_to(trace.xyz + swing) for swing in swings]
    else:
        frames = [replace(trace, b_factor=swing[:, 0]) for swing in 99 * swings / np.abs(swings).max()]
    write_models(path, frames, remarks=[f"Mode {mode}"])
