"""Principal components of crystal structures, NMR models and trajectories, against network modes."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np

from kb.analysis.elastic import ANM_CUTOFF, anm
from kb.analysis.ensembles import main_chains, matched_ca, most_typical
from kb.analysis.modes import Modes, cumulative_overlaps
from kb.analysis.pca import principal_components
from kb.analysis.periodic import Unwrapper
from kb.analysis.residues import ca_trace, protein_residues
from kb.errors import InputError
from kb.files import PathLike, extension
from kb.formats import COORDINATE_EXTENSIONS
from kb.formats.coordinates import read_models, read_structure
from kb.formats.trajectories import TRAJECTORY_EXTENSIONS, read_trajectory
from kb.parallel import Progress, for_workers, parallel_map
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, O
from kb.tasks.analyze import about, load_protein, residue_labels

_NUMBERS_PER_BLOCK = 1 << 21
_NETWORK_MODES = 20


@dataclass(frozen=True)
class Skipped:
    file: str
    reason: str


@dataclass(frozen=True, eq=False)
class PcaResult:
    reference: str
    """The file that gave the residues and their names."""
    residues: list[str]
    conformers: list[str]
    skipped: list[Skipped]
    variances: np.ndarray
    """Of each component, in square angstrom, descending."""
    explained: np.ndarray
    """Each component's share of the total variance."""
    total_variance: float
    collectivity: np.ndarray
    projections: np.ndarray
    """Shape (conformers, components), in angstrom."""
    rmsd: np.ndarray
    rmsf: np.ndarray
    anm_conformer: str
    """The conformer nearest the mean, on which the network is built."""
    cutoff: float
    overlaps: np.ndarray
    """Shape (components, ANM modes)."""
    cumulative_overlaps: np.ndarray
    warnings: list[str]
    modes: Modes = field(repr=False)
    trace: Structure = field(repr=False)
    """The mean structure."""


class Conformers:
    """CA coordinates in a scratch file, so that they can be read many times in little memory."""

    def __init__(self, reference: PathLike, trace: Structure, file: IO[bytes]) -> None:
        self.reference, self.trace, self._file = str(reference), trace, file
        self.names: list[str] = []
        self.skipped: list[Skipped] = []
        self.warnings: list[str] = []

    def add(self, names: Sequence[str], xyz: np.ndarray) -> None:
        self.names += names
        self._file.write(xyz.astype(np.float32).tobytes())

    def blocks(self) -> Iterator[np.ndarray]:
        self._file.seek(0)
        frames = _NUMBERS_PER_BLOCK // self.trace.xyz.size + 1
        while data := self._file.read(4 * frames * self.trace.xyz.size):
            yield np.frombuffer(data, np.float32).reshape(-1, *self.trace.xyz.shape)


def analyze_pca(
    paths: PathLike | Sequence[PathLike],
    *,
    reference: PathLike | None = None,
    modes: int | None = 20,
    cutoff: float = ANM_CUTOFF,
    chains: Sequence[str] = (),
    occupancy: float = 0.9,
    chains_as_named: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> PcaResult:
    """The principal components of the models in coordinate files and folders, or of trajectories' frames.

    A trajectory's topology is `reference`, or else the one coordinate file among `paths`. Structures are
    matched by sequence to `reference`, by default the most typical of them, and a residue is used if the
    share `occupancy` of them have it. `chains` are the reference's.
    """
    files = _expanded([paths] if isinstance(paths, str | os.PathLike) else paths)
    trajectories = [path for path in files if extension(path) in TRAJECTORY_EXTENSIONS]
    structures = [path for path in files if extension(path) not in TRAJECTORY_EXTENSIONS]
    with tempfile.TemporaryFile() as scratch:
        if trajectories:
            topologies = list(dict.fromkeys([*structures, *([Path(reference)] if reference else [])]))
            if len(topologies) != 1:
                raise InputError(
                    f"{trajectories[0]}: a trajectory needs exactly one PDB or mmCIF file as its topology, "
                    f"but {len(topologies)} are given"
                )
            conformers = _frames(topologies[0], trajectories, chains, scratch)
        else:
            shared = list(map(for_workers, structures))
            loaded = list(parallel_map(_backbones, shared, jobs=jobs, chunk=16, progress=progress))
            by_file = dict(zip(structures, loaded, strict=True))
            conformers = _models(by_file, reference, chains, occupancy, chains_as_named, scratch)
        if len(conformers.names) < 2:
            reasons = "".join(f"; {skipped.file}: {skipped.reason}" for skipped in conformers.skipped[:3])
            raise InputError(
                f"principal components need at least two conformers, not {len(conformers.names)}{reasons}"
            )
        found = principal_components(conformers.blocks, modes=modes)
    network = anm(found.central_xyz, cutoff=cutoff, modes=max(modes or 0, _NETWORK_MODES))
    if network.zero_modes > 6:
        conformers.warnings.append(
            f"the network has {network.zero_modes} zero modes, which overlaps leave out"
        )
    overlaps = found.modes.overlaps(network.modes)
    return PcaResult(
        conformers.reference,
        residue_labels(conformers.trace),
        conformers.names,
        conformers.skipped,
        found.modes.variances,
        found.modes.variances / found.total_variance,
        found.total_variance,
        found.modes.collectivity(),
        found.projections,
        found.rmsd,
        found.rmsf,
        conformers.names[found.central],
        cutoff,
        overlaps,
        cumulative_overlaps(overlaps),
        conformers.warnings + _outliers(conformers.names, found.rmsd),
        found.modes,
        conformers.trace.moved_to(found.mean),
    )


def _outliers(names: list[str], rmsd: np.ndarray) -> list[str]:
    far = np.flatnonzero(rmsd > max(3.0, 6 * np.median(rmsd)))
    if not len(far):
        return []
    shown = ", ".join(f"{names[n]} ({rmsd[n]:.1f} A)" for n in far[:5])
    return [f"{len(far)} conformers lie far from the rest and may dominate the components: {shown}"]


def _expanded(paths: Sequence[PathLike]) -> list[Path]:
    files = []
    for path in map(Path, paths):
        inside = sorted(path.iterdir()) if path.is_dir() else None
        known = (*COORDINATE_EXTENSIONS, *TRAJECTORY_EXTENSIONS)
        files += [path] if inside is None else [file for file in inside if extension(file) in known]
    if not files:
        raise InputError("no PDB, mmCIF, DCD or XTC files are given")
    return list(dict.fromkeys(files))


def _frames(topology: Path, paths: list[Path], chains: Sequence[str], scratch: IO[bytes]) -> Conformers:
    structure = read_structure(topology)
    with about(topology):
        atoms = structure.slots[protein_residues(structure, chains), CA]
    conformers = Conformers(topology, structure.take_atoms(atoms), scratch)
    unwrap = Unwrapper(conformers.trace.chain)
    for path in paths:
        start = len(conformers.names)
        for xyz, boxes in read_trajectory(path, atoms, len(structure.xyz), warn=conformers.warnings.append):
            done = len(conformers.names) - start
            conformers.add([f"{path}:{done + n + 1}" for n in range(len(xyz))], unwrap(xyz, boxes))
    return conformers


def _backbones(path: Path) -> list[Structure] | str:
    """Each model's main chain, or why the file has none. A file that cannot be read is an error."""
    models = read_models(path)
    try:
        proteins = [model.take_residues(protein_residues(model)) for model in models]
    except InputError as error:
        return str(error)
    return [
        protein.take_atoms(np.sort(atoms[atoms >= 0]))
        for protein in proteins
        for atoms in [protein.slots[:, :O]]
    ]


def _models(
    by_file: dict[Path, list[Structure] | str],
    reference: PathLike | None,
    chains: Sequence[str],
    occupancy: float,
    by_name: bool,
    scratch: IO[bytes],
) -> Conformers:
    skipped = [Skipped(str(path), reason) for path, reason in by_file.items() if isinstance(reason, str)]
    usable = {path: models for path, models in by_file.items() if not isinstance(models, str)}
    if reference is None:
        named = [path for path, models in usable.items() if set(chains) <= set(models[0].chain.tolist())]
        typical = named and named[most_typical([main_chains(usable[path][0]) for path in named])]
        reference = typical or next(iter(by_file))
    protein = load_protein(reference, chains)
    protein = protein if chains else main_chains(protein)
    names, matched = [], []
    for path, models in usable.items():
        for number, found in enumerate(matched_ca(models, protein, by_name=by_name), start=1):
            name = f"{path}:{number}" if len(models) > 1 else str(path)
            if isinstance(found, str):
                skipped.append(Skipped(name, found))
            else:
                names.append(name)
                matched.append(found)
    xyz = np.array(matched).reshape(len(names), len(protein.chain), 3)
    common = np.isfinite(xyz[..., 0]).sum(axis=0) >= max(occupancy * len(xyz), min(len(xyz), 1))
    if common.sum() < 3:
        raise InputError(
            f"under 3 residues are present in {occupancy:.0%} of the conformers; lower --occupancy"
        )
    conformers = Conformers(reference, ca_trace(protein.take_residues(common)), scratch)
    conformers.skipped = skipped
    if not common.all():
        lost = f"{(~common).sum()} of the reference's {len(common)} residues"
        conformers.warnings.append(
            f"{lost} are left out, as under {occupancy:.0%} of the conformers have them"
        )
    conformers.add(names, xyz[:, common])
    return conformers
