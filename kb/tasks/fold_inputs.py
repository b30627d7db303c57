"""From an alignment, and any files of contacts and secondary structure, to the evidence for a fold."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kb.contacts.contact_map import MIN_LISTED_SEPARATION, ContactMap, separations
from kb.contacts.evaluation import place
from kb.errors import InputError
from kb.files import PathLike
from kb.folds.confidence import LEAST_COVARIATION, Calibration
from kb.folds.distogram import LIMITS, background
from kb.folds.evidence import Evidence, covariation, distances_from_map
from kb.formats.alignments import Alignment, read_alignment
from kb.formats.contact_maps import read_contact_map
from kb.formats.secondary_structure import read_secondary_structure
from kb.statistics.alignments import column_frequencies, sequence_weights
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, CB, OTHER, sequence_types
from kb.structure.mapping import align_sequences
from kb.tasks.contacts import ContactOptions, predict_contacts
from kb.tasks.contacts_maps import rebalance_contacts
from kb.tasks.predict import predict_sequence

if TYPE_CHECKING:
    from kb.store.knowledge_base import KnowledgeBase

LENGTHS = (20, 500)
_LETTER_CHANCE = 0.9
_MOST_ROWS, _FEWEST_ROWS = 5000, 10
_LEAST_IDENTITY = 0.8


@dataclass(frozen=True, kw_only=True)
class FoldInputs:
    """Where the evidence comes from, besides the alignment."""

    query: str | None = None
    columns: tuple[int, int] | None = None
    """The first and last query position to fold, from 1."""
    contacts: PathLike | ContactMap | None = None
    """Any tool's map, in place of the learned prediction."""
    secondary_structure: PathLike | None = None
    """A PSIPRED or DSSP file, or a file of letters, in place of the prediction."""
    rebalance: bool = True
    use_contacts: bool = True
    """False leaves only the secondary structure and the database, as a control."""


@dataclass(frozen=True, eq=False)
class Family:
    """An alignment, cut to the positions that are folded."""

    alignment: Alignment
    first_number: int
    rows: np.ndarray
    weights: np.ndarray
    """An even sample of the rows, and their weights."""
    evidence: Evidence
    warnings: list[str]

    def lacks_signal(self) -> bool:
        """Is it a real alignment, and yet one whose columns covary no more than shuffled ones?"""
        return (
            len(self.rows) >= _FEWEST_ROWS
            and covariation(self.rows, self.weights, np.random.default_rng(0)) < LEAST_COVARIATION
        )

    def trace_of(self, structure: Structure) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The structure's residue (-1 for none), CA and CB (NaN for none) at each position."""
        blank = ContactMap(self.alignment.sequence, np.empty((0, 0)))
        try:
            residues = place(blank, structure).residues
        except InputError:
            raise InputError(f"no chain has the sequence of {self.alignment.query}") from None
        ca, cb = (
            np.where(residues[:, None] >= 0, structure.positions(n)[residues], np.nan) for n in (CA, CB)
        )
        if np.isfinite(ca[:, 0]).sum() < LENGTHS[0] // 2:
            raise InputError(f"fewer than {LENGTHS[0] // 2} of the query's residues have a CA")
        return residues, ca, cb


def weak_contact_warnings(family: Family, inputs: FoldInputs) -> list[str]:
    if not (inputs.use_contacts and family.lacks_signal()):
        return []
    doubt = "" if inputs.contacts is None else "if the contacts were predicted from it, "
    return [f"the alignment's columns covary no more than shuffled ones; {doubt}do not rely on the result"]


def read_family(source: PathLike | Alignment, knowledge: "KnowledgeBase", inputs: FoldInputs) -> Family:
    whole = source if isinstance(source, Alignment) else read_alignment(source, query=inputs.query)
    where = f"the alignment of {whole.query}" if isinstance(source, Alignment) else source
    span = _span(whole, inputs.columns, str(where))
    alignment = Alignment(whole.query, whole.residues[:, span])
    given = np.full((len(whole.sequence), 3), np.nan)
    if inputs.secondary_structure is not None:
        given = _given_states(inputs.secondary_structure, whole.sequence)
    try:
        within, contacts = _distances(alignment, whole.sequence, span, knowledge, inputs)
    except InputError as error:
        message = str(error).replace(f"the alignment of {whole.query}", str(where))
        raise InputError(message.replace("lower --min-sequences", "give --contacts")) from None

    rows = alignment.residues[:: -(-len(alignment.residues) // _MOST_ROWS)]
    weights = sequence_weights(rows)
    profile = column_frequencies(rows, weights)[:, :OTHER] + 1e-4
    profile /= profile.sum(axis=1, keepdims=True)
    states = predict_sequence(alignment.sequence, alignment=alignment).state_probabilities
    states = np.where(np.isnan(given[span]), states, given[span])
    unknown = alignment.residues[0] == OTHER
    types = np.where(unknown, profile.argmax(axis=1), alignment.residues[0]).astype(np.uint8)
    warnings = []
    if unknown.any():
        warnings.append(f"{unknown.sum()} unknown residues are built as the commonest of their columns")
    evidence = Evidence(types, profile, states, within, contacts)
    return Family(alignment, span.start + 1, rows, weights, evidence, warnings)


def _span(alignment: Alignment, columns: tuple[int, int] | None, where: str) -> slice:
    length = alignment.residues.shape[1]
    first, last = columns or (1, length)
    if not 1 <= first <= last <= length:
        raise InputError(f"{where}: columns {first}-{last} are not within the query's {length}")
    if not LENGTHS[0] <= last - first + 1 <= LENGTHS[1]:
        remedy = "; choose one domain with --columns" if last - first >= LENGTHS[1] else ""
        raise InputError(
            f"{where}: {last - first + 1:,} residues cannot be folded, "
            f"only {LENGTHS[0]} to {LENGTHS[1]}{remedy}"
        )
    return slice(first - 1, last)


def _distances(
    alignment: Alignment, query: str, span: slice, knowledge: "KnowledgeBase", inputs: FoldInputs
) -> tuple[np.ndarray, np.ndarray]:
    """`Evidence.within` and `Evidence.contacts`."""
    length = span.stop - span.start
    if not inputs.use_contacts:
        return background(length), np.zeros((length, length))
    if inputs.contacts is None:
        prediction = predict_contacts(alignment, knowledge, ContactOptions())
        within = np.maximum.accumulate(np.dstack([prediction.within[limit] for limit in LIMITS]), axis=-1)
    else:
        scores = _given_scores(inputs.contacts, query, span)
        within = distances_from_map(scores, Calibration.bundled().map_weights)
    return within.astype(float), packing_contacts(within, knowledge, rebalance=inputs.rebalance)


def packing_contacts(within: np.ndarray, knowledge: "KnowledgeBase", *, rebalance: bool) -> np.ndarray:
    """`Evidence.contacts` for these predicted distances."""
    chances = np.where(separations(len(within)) >= MIN_LISTED_SEPARATION, within[..., 1], np.nan)
    contacts = ContactMap("X" * len(within), chances)
    return np.nan_to_num((rebalance_contacts(contacts, knowledge).map if rebalance else contacts).scores)


def _given_scores(source: PathLike | ContactMap, query: str, span: slice) -> np.ndarray:
    """A map is numbered by query position; one that has a sequence may instead be matched by that."""
    contacts = source if isinstance(source, ContactMap) else read_contact_map(source)
    where = "the contact map" if isinstance(source, ContactMap) else source
    own = np.arange(len(contacts))
    positions = own + contacts.first_number - 1
    known = np.flatnonzero(sequence_types(contacts.sequence) != OTHER)
    fits = positions[-1] < len(query)
    if len(known) and not (fits and all(query[positions[n]] in (contacts.sequence[n], "X") for n in known)):
        own, positions = _matched(contacts.sequence, query, str(where)).T
    elif not fits:
        raise InputError(f"{where}: it runs to residue {positions[-1] + 1}, but the query has {len(query)}")
    kept = (span.start <= positions) & (positions < span.stop)
    own, positions = own[kept], positions[kept] - span.start
    scores = np.full((span.stop - span.start,) * 2, np.nan)
    scores[np.ix_(positions, positions)] = contacts.scores[np.ix_(own, own)]
    if not np.triu(np.isfinite(scores), MIN_LISTED_SEPARATION).any():
        raise InputError(f"{where}: no pair of the folded residues is {MIN_LISTED_SEPARATION} or more apart")
    return scores


def _given_states(path: PathLike, query: str) -> np.ndarray:
    """The chances of helix, strand and coil at each position of the query; NaN where the file has none."""
    given = read_secondary_structure(path)
    if given.sequence is None and len(given.letters) != len(query):
        raise InputError(f"{path}: {len(given.letters)} letters, but the query has {len(query)} residues")
    own, positions = _matched(given.sequence or query, query, str(path)).T
    state = np.array([0 if letter in "HGI" else 1 if letter in "EB" else 2 for letter in given.letters])
    chances = np.where(np.eye(3, dtype=bool)[state], _LETTER_CHANCE, (1 - _LETTER_CHANCE) / 2)
    if given.probability is not None:
        chances = given.probability[:, [1, 2, 0]] + 0.01 * chances
    states = np.full((len(query), 3), np.nan)
    states[positions] = (chances / chances.sum(axis=1, keepdims=True))[own]
    return states


def _matched(sequence: str, query: str, where: str) -> np.ndarray:
    pairs = align_sequences(sequence, query)
    identical = sum(sequence[i] == query[j] for i, j in pairs.tolist())
    if identical < _LEAST_IDENTITY * min(len(sequence) - sequence.count("X"), len(query)):
        raise InputError(f"{where}: its sequence is not the query's; choose the right row with --query")
    return pairs
