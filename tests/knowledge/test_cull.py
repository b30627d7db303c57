import numpy as np
import pytest
from synthetic import mutated, random_sequence

from kb.structure.mapping import identical_residues
from loaders.cull import REPRESENTATIVE, UNDECIDED, cull


def drifting_sequences(rng, count):
    """Each is a few changes from an earlier one, so that likeness is not transitive."""
    sequences = [random_sequence(rng, 80)]
    for _ in range(count):
        parent = sequences[rng.integers(len(sequences))]
        cut = rng.integers(len(parent))
        sequences.append(mutated(rng, parent[:cut] + parent[cut + rng.integers(3) :], rng.integers(7)))
    return [sequences[n] for n in rng.permutation(len(sequences))]


def greedy(sequences, limit):
    kept = []
    for index, own in enumerate(sequences):
        pairs = (sorted((own, sequences[other]), key=lambda s: (len(s), s)) for other in kept)
        if not any(identical_residues(short, long) > limit * len(short) + 1e-9 for short, long in pairs):
            kept.append(index)
    return kept


@pytest.mark.parametrize("seed", range(6))
def test_additions_and_removals_end_where_an_all_against_all_cull_does(seed):
    rng = np.random.default_rng(seed)
    sequences, limit, verdicts = drifting_sequences(rng, 40), (0.9, 0.8)[seed % 2], {}
    for _ in range(5):
        present = np.flatnonzero(rng.random(len(sequences)) < 0.8).tolist()
        place = {chain: index for index, chain in enumerate(present)} | {REPRESENTATIVE: REPRESENTATIVE}
        earlier = [place.get(verdicts.get(chain), UNDECIDED) for chain in present]
        result = cull([sequences[chain] for chain in present], earlier, limit)
        verdicts = {
            chain: own if own < 0 else present[own] for chain, own in zip(present, result, strict=True)
        }
        assert [n for n, own in enumerate(result) if own < 0] == greedy(
            [sequences[n] for n in present], limit
        )


def test_identity_is_over_the_shorter_sequence_but_a_peptide_culls_no_protein():
    protein = random_sequence(np.random.default_rng(0), 200)
    assert cull([protein[50:120], protein], [UNDECIDED] * 2, 0.9) == [REPRESENTATIVE, 0]
    assert cull([protein[50:62], protein], [UNDECIDED] * 2, 0.9) == [REPRESENTATIVE] * 2
