"""Training the sequence model from the stored chains."""

from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from kb.analysis.sequence_fitting import fit_profile_model, is_held_out, measure_accuracy
from kb.analysis.sequence_network import LENGTHS_SEEN
from kb.analysis.sequence_training import Example
from kb.errors import InputError
from kb.files import PathLike
from kb.parallel import Progress
from kb.tasks.predict import Predictor
from loaders.index import Listing, read_index

if TYPE_CHECKING:
    from kb.store.knowledge_base import KnowledgeBase


@dataclass(frozen=True, eq=False)
class Training:
    predictor: Predictor
    """Fitted on all the chains, and carrying the accuracy of `validated`."""
    validated: Predictor | None
    """Fitted in the same way without the held-out superfamilies, and measured on them."""


def train_predictor(
    knowledge: "KnowledgeBase",
    *,
    index: PathLike | None = None,
    exclude: PathLike | None = None,
    networks: int = 3,
    epochs: int = 30,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Training:
    """Train on the set's representatives, except the entries that `exclude` lists.

    If the table `index` gives chains a superfamily, a first model is fitted on nine superfamilies in ten and
    measured on the rest. Chains of unknown superfamily take no part in that, as they could be of either.
    """
    knowledge.require_enough()
    excluded = {listing.pdb_id for listing in _listings(exclude)}
    superfamilies = {
        (listing.pdb_id, chain): listing.superfamily
        for listing in _listings(index)
        for chain in listing.chains or [None]
    }
    labelled = [
        (superfamilies.get((pdb_id, name)) or superfamilies.get((pdb_id, None)), example)
        for pdb_id, name, chain in knowledge.chains()
        if pdb_id not in excluded and (example := Example.of(chain))
    ]
    if len({len(example.types) for _, example in labelled}) < 2:
        raise InputError(
            "training needs chains of several lengths from {} to {} residues".format(*LENGTHS_SEEN)
        )
    trained, total = count(1), networks * (1 if index is None else 2)
    over_both = None if progress is None else lambda *_: progress(next(trained), total)
    fit = partial(fit_profile_model, networks=networks, epochs=epochs, jobs=jobs, progress=over_both)
    settings = {"checksum": knowledge.status().checksum, "networks": networks, "epochs": epochs, "seed": seed}
    validated = None
    if index is not None:
        seen = [example for family, example in labelled if family and not is_held_out(family)]
        unseen = [example for family, example in labelled if family and is_held_out(family)]
        if len(seen) < 2 or not unseen:
            raise InputError(
                f"{index}: too few stored chains have a superfamily to hold a tenth of them out; "
                "it needs the columns pdb_id, chain and cath (or superfamily)"
            )
        model = fit(seen, rng=np.random.default_rng(seed))
        validated = Predictor(model, measure_accuracy(model, unseen), settings | {"chains": len(seen)})
    model = fit([example for _, example in labelled], rng=np.random.default_rng(seed))
    accuracy = validated.accuracy if validated else None
    return Training(Predictor(model, accuracy, settings | {"chains": len(labelled)}), validated)


def _listings(path: PathLike | None) -> list[Listing]:
    if path is None:
        return []
    index = read_index(path)
    return [listing for group in (*index.by_file.values(), *index.by_id.values()) for listing in group]
