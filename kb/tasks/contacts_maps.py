"""The database's contact laws and potential, and what they say of any tool's contact map."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from kb.contacts.contact_map import ContactMap
from kb.contacts.evaluation import Placement, Precision, observed_distances, place, precision_by_band
from kb.contacts.rebalancing import Rebalanced, rebalance
from kb.errors import InputError
from kb.files import PathLike
from kb.formats.contact_maps import read_contact_map
from kb.formats.coordinates import read_structure
from kb.statistics.contact_laws import ContactLaws, contact_energies, fit_laws
from kb.statistics.contacts import DEFINITIONS, ChainContacts
from kb.statistics.status import Status

if TYPE_CHECKING:
    from kb.store.knowledge_base import KnowledgeBase


@dataclass(frozen=True, eq=False)
class FittedLaws:
    laws: ContactLaws
    definition: str
    chains: list[ChainContacts]
    statistics: Status


@dataclass(frozen=True, eq=False)
class ContactPotential:
    energies: np.ndarray
    """Shape (20, 20), in kcal/mol, in the order of `AMINO_ACIDS`."""
    counts: np.ndarray
    """The contacts between each two types."""
    definition: str
    statistics: Status


@dataclass(frozen=True, eq=False)
class ContactEvaluation:
    map: ContactMap
    placement: Placement
    distances: np.ndarray
    precision: dict[str, Precision]
    """For the bands `short` (6 to 11 apart), `medium` (12 to 23), `long` (24 or more) and `all`."""


def contact_laws(knowledge: "KnowledgeBase", *, definition: str = "centroid") -> FittedLaws:
    """Fit the total (P), per-residue (R) and separation (S) laws."""
    chains = knowledge.chain_contacts(_checked(definition))
    return FittedLaws(fit_laws(chains), definition, chains, knowledge.status())


def contact_potential(knowledge: "KnowledgeBase", *, definition: str = "centroid") -> ContactPotential:
    """The energy of a contact between each two residue types."""
    ordered = knowledge.tally(f"contacts_{_checked(definition)}")
    energies = contact_energies(ordered, knowledge.tally("composition"))
    return ContactPotential(
        energies, ordered + ordered.T - np.diag(ordered.diagonal()), definition, knowledge.status()
    )


def rebalance_contacts(
    contacts: PathLike | ContactMap,
    knowledge: "KnowledgeBase",
    *,
    sequence: str | None = None,
    definition: str | None = None,
    sigma: float | None = None,
) -> Rebalanced:
    """Rebalance a map with the laws of its own definition of a contact: CB unless the file says otherwise."""
    knowledge.require_enough()
    loaded = load_contact_map(contacts, sequence=sequence, definition=definition)
    laws = contact_laws(knowledge, definition=loaded.definition).laws
    try:
        return rebalance(loaded, laws, sigma=sigma)
    except InputError as error:
        raise error if contacts is loaded else InputError(f"{contacts}: {error}") from None


def evaluate_contacts(
    contacts: PathLike | ContactMap,
    structure: PathLike,
    *,
    sequence: str | None = None,
    chain: str | None = None,
    definition: str | None = None,
) -> ContactEvaluation:
    """A map's precision against the chain that fits its sequence best, or against `chain`."""
    loaded = load_contact_map(contacts, sequence=sequence, definition=definition)
    placement, distances = structure_distances(loaded, structure, chain=chain)
    return ContactEvaluation(loaded, placement, distances, precision_by_band(loaded, distances))


def load_contact_map(
    contacts: PathLike | ContactMap, *, sequence: str | None = None, definition: str | None = None
) -> ContactMap:
    loaded = contacts if isinstance(contacts, ContactMap) else read_contact_map(contacts, sequence=sequence)
    return replace(loaded, definition=_checked(definition)) if definition else loaded


def structure_distances(
    contacts: ContactMap, path: PathLike, *, chain: str | None = None
) -> tuple[Placement, np.ndarray]:
    structure = read_structure(path)
    try:
        placement = place(contacts, structure, chain=chain)
        return placement, observed_distances(structure, placement, contacts.definition)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _checked(definition: str) -> str:
    if definition not in DEFINITIONS:
        raise InputError(f"unknown contact definition {definition!r}; choose {' or '.join(DEFINITIONS)}")
    return definition
