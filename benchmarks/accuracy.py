"""How well the distributions with one residue between describe the held-out chains."""

import tempfile
from pathlib import Path

import numpy as np
from common import data_folder, report

from kb.formats.coordinates import read_structure
from kb.statistics.histograms import BIN_WIDTH, window_states
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.secondary import assign_secondary_structure
from loaders.ingest import ingest


def measure(knowledge, structure, secondary):
    """Per distance: -ln P, its offset from the bounds' middle in half widths, their width, and its state."""
    letters = assign_secondary_structure(structure.positions(slice(None)), structure.types, structure.linked)
    # Without coordinates the method cannot leave out cis peptides, so they count against it.
    blind = structure.moved_to(np.full_like(structure.xyz, np.nan))
    found = knowledge.distances().for_protein(
        blind, separations=[2], secondary=letters if secondary else None, cis=~structure.linked
    )
    bounds = found.bounds()
    distance = bounds.distances(structure.xyz)
    probability = found.probability[found.table_row, (distance / BIN_WIDTH).astype(int)]
    states = window_states(letters, structure.residue[found.pairs[:, 0]], 2)
    width = bounds.upper - bounds.lower
    return np.array(
        [-np.log(probability), abs(2 * distance - bounds.lower - bounds.upper) / width, width, states]
    )


def evaluate(label, knowledge, structures, full):
    surprise, offset, width, states = np.hstack([measure(knowledge, own, False) for own in structures])
    report(f"{label}: mean -ln P", surprise.mean(), "<= 3.09" if full else "")
    report(f"{label}: infinite energies", int(np.isinf(surprise).sum()), "0")
    report(f"{label}: % of distances within the bounds", 100 * (offset <= 1).mean(), ">= 95")
    report(f"{label}: mean width, A", width.mean(), "<= 3.3")
    if full:
        _, offset_given, width_given, _ = np.hstack([measure(knowledge, own, True) for own in structures])
        for state, name, target in ((1, "helix", "<= 0.4"), (2, "strand", "<= 0.6")):
            own = states == state
            report(
                f"{label}, {name} given: % within the bounds", 100 * (offset_given[own] <= 1).mean(), ">= 95"
            )
            ratio, coverage = width_given[own].mean() / width[own].mean(), (offset[own] <= 1).mean()
            report(f"{label}, {name} given: relative width at k = 2", ratio, target)
            matched = ratio * np.quantile(offset_given[own], coverage)
            report(f"{label}, {name} given: the same, both holding {coverage:.1%}", matched, target)


def main():
    structures = [read_structure(path) for path in sorted(data_folder("chains-test").glob("*.gz"))]
    evaluate("bundled", KnowledgeBase("bundled"), structures, True)
    files = sorted(data_folder("chains").glob("*.gz"))
    subset = [files[n] for n in np.random.default_rng(0).choice(len(files), 400, replace=False)]
    for label, chosen in (("chains", files), ("400 chains", subset)):
        with tempfile.TemporaryDirectory() as folder:
            db = Path(folder) / "kb.sqlite"
            ingest(chosen, db=db, index=data_folder("chains") / "index.tsv")
            with KnowledgeBase(db) as knowledge:
                evaluate(label, knowledge, structures, chosen is files)


if __name__ == "__main__":
    main()
