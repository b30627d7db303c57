"""Training the model behind the default contact prediction."""

import csv
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kb.contacts.contact_map import ContactMap
from kb.contacts.evaluation import precision_by_band
from kb.contacts.model import ContactModel, symmetric_logits
from kb.contacts.network import Weights
from kb.contacts.training import Example, fit_calibration, fit_network, fit_priors, make_example
from kb.errors import InputError, KbError
from kb.files import PathLike, read_text
from kb.formats.alignments import read_alignment
from kb.parallel import Progress, parallel_map
from kb.tasks.contacts_maps import structure_distances

if TYPE_CHECKING:
    from kb.store.knowledge_base import KnowledgeBase


@dataclass(frozen=True, eq=False)
class ContactTraining:
    model: ContactModel
    families: int
    chains: int
    top_l: float
    """Long-range precision of single networks, on the families whose group they had not seen."""
    top_l5: float


def train_contact_model(
    families: PathLike,
    knowledge: "KnowledgeBase",
    *,
    exclude: Collection[str] = (),
    folds: int = 5,
    steps: int = 6000,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> ContactTraining:
    """Fit one network for each fold of the families' groups, without that fold.

    `families` holds `index.tsv` (`id`, and optionally `split` and `group`) and, in a folder for each id,
    `alignment.fasta` and `structure.pdb`. Stored entries whose PDB id is in `exclude` are left out.
    """
    try:
        import sklearn  # noqa: F401
    except ImportError:
        raise KbError("training needs scikit-learn: pip install 'protein-kb[train]'") from None
    groups = _training_groups(Path(families) / "index.tsv")
    names = sorted(set(groups.values()))
    if not 2 <= folds <= len(names):
        raise InputError(f"{families}: {len(names)} training groups cannot be split into {folds} folds")
    knowledge.require_enough()
    excluded = {_short_id(pdb_id) for pdb_id in exclude}
    chains = [chain for pdb_id, _, chain in knowledge.chains() if _short_id(pdb_id) not in excluded]
    rng = np.random.default_rng(seed)
    priors = fit_priors(chains, rng)
    examples = []
    for family in groups:
        alignment = read_alignment(Path(families, family, "alignment.fasta"))
        blank = ContactMap(alignment.sequence, np.empty((0, 0)))
        _, distances = structure_distances(blank, Path(families, family, "structure.pdb"))
        examples.append(make_example(alignment.residues, distances, priors, rng))

    fold_of = (rng.permutation(len(names)) % folds)[[names.index(group) for group in groups.values()]]
    work = partial(_fit_without_fold, examples, fold_of, steps)
    members = list(parallel_map(work, list(enumerate(rng.spawn(folds))), jobs=jobs, progress=progress))
    logits = [symmetric_logits(members[fold], e.views[0]) for fold, e in zip(fold_of, examples, strict=True)]
    held_out = [
        precision_by_band(ContactMap("X" * len(logit), logit[..., 0]), example.distances)["long"]
        for logit, example in zip(logits, examples, strict=True)
    ]
    model = ContactModel(priors, members, fit_calibration(logits, examples), knowledge.status().checksum)
    top_l, top_l5 = np.nanmean([(result.top_l, result.top_l5) for result in held_out], axis=0).tolist()
    return ContactTraining(model, len(examples), len(chains), top_l, top_l5)


def _short_id(pdb_id: str) -> str:
    return pdb_id.lower().removeprefix("pdb_0000")


def _training_groups(index: Path) -> dict[str, str]:
    """The group of each training family, less any family that shares a group with one of another split."""
    table = csv.DictReader(read_text(index).splitlines(), delimiter="\t")
    if "id" not in (table.fieldnames or ()):
        raise InputError(f"{index}: needs tab-separated columns, one of them headed `id`")
    rows = [
        (row["id"], row.get("group") or row["id"], row.get("split", "train")) for row in table if row["id"]
    ]
    reserved = {group for _, group, split in rows if split != "train"}
    return {family: group for family, group, _ in rows if group not in reserved}


def _fit_without_fold(
    examples: list[Example], fold_of: np.ndarray, steps: int, job: tuple[int, np.random.Generator]
) -> Weights:
    fold, rng = job
    return fit_network([examples[k] for k in np.flatnonzero(fold_of != fold)], steps, rng)
