"""Choosing representatives: a chain is one unless it resembles a better representative."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from loaders.similarity import SimilarSequences

REPRESENTATIVE = -1
UNDECIDED = -2


def cull(sequences: Sequence[str], earlier: Sequence[int], max_identity: float) -> list[int]:
    """For chains in order of quality, `REPRESENTATIVE` or the index of a better chain that culls each.

    `earlier` is the last result, with `UNDECIDED` for a new chain or one whose culler is gone. Only what
    those changes touch is compared again, and the representatives are those of a fresh cull.
    """
    if max_identity >= 1:
        return [REPRESENTATIVE] * len(sequences)
    # Of equal sequences only the best can be a representative.
    leader: dict[str, int] = {}
    result = [leader.setdefault(sequence, chain) for chain, sequence in enumerate(sequences)]
    leaders = list(leader.values())
    place = {chain: index for index, chain in enumerate(leaders)}
    before = (earlier[chain] for chain in leaders)
    verdicts = np.array([state if state < 0 else place.get(state, UNDECIDED) for state in before], int)
    if (verdicts == UNDECIDED).any():
        _settle(verdicts, SimilarSequences(list(leader), max_identity))
    for chain, verdict in zip(leaders, verdicts.tolist(), strict=True):
        result[chain] = verdict if verdict < 0 else leaders[verdict]
    return result


def _settle(verdicts: np.ndarray, similar: SimilarSequences) -> None:
    """Decide the best open chain first: by then every better one is final."""
    culled = defaultdict(list)
    for chain in np.flatnonzero(verdicts >= 0).tolist():
        culled[verdicts[chain]].append(chain)
    waiting = np.flatnonzero(verdicts == UNDECIDED).tolist()
    while waiting:
        chain = heapq.heappop(waiting)
        rivals = similar.candidates(chain)
        rivals = rivals[verdicts[rivals] == REPRESENTATIVE].tolist()
        verdicts[chain] = next((r for r in rivals if r < chain and similar.match(r, chain)), REPRESENTATIVE)
        if verdicts[chain] != REPRESENTATIVE:
            continue
        for rival in rivals:
            if rival > chain and similar.match(chain, rival):
                verdicts[rival] = chain
                for freed in culled.pop(rival, []):
                    verdicts[freed] = UNDECIDED
                    heapq.heappush(waiting, freed)
