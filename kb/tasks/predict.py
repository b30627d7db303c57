"""Profiles, secondary structure and distances from a sequence or an alignment."""

import io
import json
import zipfile
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from kb.analysis.sequence_network import LENGTHS_SEEN
from kb.analysis.sequence_profiles import STATES, Accuracy, ProfileModel, Profiles, predict_profiles
from kb.errors import InputError
from kb.files import PathLike, extension, read_bytes, replacing, write_texts
from kb.formats.alignments import Alignment, read_alignment
from kb.formats.sequences import parse_sequence, read_sequences
from kb.structure.chemistry import OTHER, sequence_types
from kb.structure.mapping import align_sequences, identical_residues

ALIGNMENT_EXTENSIONS = (".a2m", ".a3m", ".aln", ".afa", ".clustal", ".sto", ".sth", ".stk", ".stockholm")


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fitted model, with what is known about it."""

    model: ProfileModel
    accuracy: Accuracy | None
    """From single sequences; None if no superfamilies were held out."""
    training: dict[str, Any]
    """The statistics' checksum, the number of chains, and the settings."""

    def save(self, path: PathLike) -> None:
        notes = json.dumps({"accuracy": self.accuracy and asdict(self.accuracy), "training": self.training})
        arrays: dict[str, Any] = self.model.arrays()
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, notes=np.array(notes), **arrays)


def load_predictor(weights: PathLike | None = None) -> Predictor:
    """The bundled model, or one that `kb predict --train` wrote."""
    if weights is None:
        return _bundled_predictor()
    try:
        predictor = _parse_predictor(read_bytes(weights, limit=1 << 27))
        predictor.model.distances(predict_profiles(predictor.model.networks, sequence_types("ACDE")[None]))
    except (ValueError, KeyError, TypeError, IndexError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{weights}: not a file of weights from `kb predict --train`") from None
    return predictor


@cache
def _bundled_predictor() -> Predictor:
    return _parse_predictor(resources.files("kb").joinpath("data/profiles.npz").read_bytes())


def _parse_predictor(data: bytes) -> Predictor:
    with np.load(io.BytesIO(data)) as arrays:
        notes = json.loads(str(arrays["notes"]))
        accuracy = Accuracy(**notes["accuracy"]) if notes["accuracy"] else None
        return Predictor(ProfileModel.from_arrays(arrays), accuracy, notes["training"])


@dataclass(frozen=True, eq=False)
class Prediction:
    id: str
    sequence: str
    alignment_depth: int
    """Rows of the alignment; 1 for a single sequence."""
    b_factor: np.ndarray
    """In standard deviations about the chain's mean, as a crystal's scale is not in its sequence."""
    r2: np.ndarray
    """Square distance of each CA from the centroid, in square angstrom."""
    pc1: np.ndarray
    """Position along the longest axis, in angstrom. Its sign is chosen so that it rises along the chain."""
    secondary_structure: str
    """H, E or C for each residue."""
    state_probabilities: np.ndarray
    """Shape (residues, 3): helix, strand, coil."""
    distance_error: float | None
    """The RMS error of `distances()`, in angstrom, that held-out chains of this length have."""
    accuracy: Accuracy | None
    training: dict[str, Any]
    warnings: list[str]
    profiles: Profiles = field(repr=False)
    model: ProfileModel = field(repr=False)

    def distances(self) -> np.ndarray:
        """The expected CA distances. They are far too rough to build a structure from."""
        return self.model.distances(self.profiles)


def predict_sequence(
    sequence: str,
    *,
    alignment: Alignment | None = None,
    name: str = "sequence",
    predictor: Predictor | None = None,
) -> Prediction:
    """Predict for one sequence, helped by an alignment whose query is that sequence or most of it."""
    sequence, predictor = parse_sequence(sequence), predictor or load_predictor()
    residues = sequence_types(sequence)[None] if alignment is None else _aligned_to(sequence, alignment, name)
    profiles, accuracy = predict_profiles(predictor.model.networks, residues), predictor.accuracy
    return Prediction(
        name,
        sequence,
        len(residues),
        profiles.b_factor,
        *predictor.model.in_angstrom(profiles),
        "".join(STATES[state] for state in profiles.probabilities.argmax(axis=1)),
        profiles.probabilities,
        accuracy.relative_error * len(sequence) ** (1 / 3) if accuracy else None,
        accuracy,
        predictor.training,
        [f"{name}: {doubt}" for doubt in _doubts(sequence)],
        profiles,
        predictor.model,
    )


def predict(
    path: PathLike | None = None,
    *,
    sequence: str | None = None,
    alignment: PathLike | None = None,
    query: str | None = None,
    weights: PathLike | None = None,
) -> list[Prediction]:
    """Predict for each record of a FASTA file, for `sequence`, or for the query of `alignment`.

    A `path` with the extension of an alignment format is taken as the alignment.
    """
    if path is not None and alignment is None and extension(path) in ALIGNMENT_EXTENSIONS:
        path, alignment = None, path
    if query is not None and alignment is None:
        raise InputError("a query names a row of an alignment; give the file with --alignment")
    aligned = None if alignment is None else read_alignment(alignment, query=query)
    records = ([] if path is None else read_sequences(path)) + (
        [] if sequence is None else [("sequence", sequence)]
    )
    if not records and aligned is None:
        raise InputError("give a FASTA file, a sequence or an alignment")
    records = records or [(aligned.query, aligned.sequence)] if aligned else records
    predictor = load_predictor(weights)
    return [
        predict_sequence(text, alignment=aligned, name=name, predictor=predictor) for name, text in records
    ]


def _aligned_to(sequence: str, alignment: Alignment, name: str) -> np.ndarray:
    if sequence == alignment.sequence:
        return alignment.residues
    if identical_residues(sequence, alignment.sequence) < 0.6 * len(sequence):
        raise InputError(
            f"{name} is not the alignment's query, {alignment.query}; choose its row with --query"
        )
    pairs = align_sequences(sequence, alignment.sequence)
    residues = np.full((len(alignment.residues), len(sequence)), OTHER, np.uint8)
    residues[:, pairs[:, 0]] = alignment.residues[:, pairs[:, 1]]
    residues[0] = sequence_types(sequence)
    return residues


def _doubts(sequence: str) -> list[str]:
    shortest, longest = LENGTHS_SEEN
    doubts = {
        f"the model knows chains of {shortest} to {longest} residues, not {len(sequence):,}": (
            not shortest <= len(sequence) <= longest
        ),
        "this looks like DNA or RNA, not protein": len(sequence) >= 20 and set(sequence) <= set("ACGTNX"),
        "over a fifth of the residues are unknown": sequence.count("X") > len(sequence) / 5,
    }
    return [doubt for doubt, holds in doubts.items() if holds]


COLUMNS = ("id", "position", "residue", "state", "helix", "strand", "coil", "b_factor", "r2", "pc1")


def prediction_rows(prediction: Prediction) -> list[tuple[Any, ...]]:
    """The `COLUMNS` for each residue."""
    numbers = np.column_stack(
        [prediction.state_probabilities, prediction.b_factor, prediction.r2, prediction.pc1]
    )
    rows = zip(prediction.sequence, prediction.secondary_structure, numbers.tolist(), strict=True)
    return [
        (prediction.id, n, letter, state, *values) for n, (letter, state, values) in enumerate(rows, start=1)
    ]


def write_predictions(path: PathLike, predictions: list[Prediction]) -> None:
    """Write a `.tsv` table, or one prediction's secondary structure as a PSIPRED `.ss2` file."""
    rows = [row for prediction in predictions for row in prediction_rows(prediction)]
    if extension(path) == ".tsv":
        lines = ["\t".join(COLUMNS)]
        for name, *cells in rows:
            text = (
                f"'{name}" if name.startswith(("=", "+", "-", "@", '"')) else name
            )  # never a spreadsheet formula
            lines.append("\t".join([text, *map(str, cells[:3]), *(f"{value:.3f}" for value in cells[3:])]))
    elif extension(path) == ".ss2" and len(predictions) == 1:
        lines = ["# PSIPRED VFORMAT (protein-kb)", ""]
        for _, n, letter, state, helix, strand, coil, *_ in rows:
            lines.append(f"{n:4d} {letter} {state}  {coil:6.3f} {helix:6.3f} {strand:6.3f}")
    else:
        hint = "; give aligned sequences with --alignment" if len(predictions) > 1 else ""
        raise InputError(f"{path}: write a .tsv file, or for a single sequence an .ss2 file{hint}")
    write_texts({Path(path): "\n".join(lines) + "\n"})
