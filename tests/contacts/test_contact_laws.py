from dataclasses import replace

import numpy as np
import pytest
from contact_samples import LAWS, best_pairs, random_map

from kb.contacts.contact_map import separations
from kb.contacts.rebalancing import rebalance
from kb.errors import StoreError
from kb.statistics.contact_laws import Curve, contact_energies, fit_laws
from kb.statistics.contacts import ChainContacts


def test_fit_recovers_the_laws_that_made_the_chains():
    chains = []
    for length in range(100, 200, 5):
        by_separation = LAWS.per_separation(np.arange(length) / length) / 2
        by_separation[4] += 3.2 * length - 90 - by_separation.sum()
        chains.append(ChainContacts(True, LAWS.per_residue(np.linspace(0, 1, length)), by_separation))
    broken = ChainContacts(False, np.zeros(150), np.ones(9))
    laws = fit_laws([*chains, broken])
    assert laws.total(150) == pytest.approx(390, abs=1)
    assert laws.per_residue.linear == pytest.approx(9, abs=0.05)
    assert laws.per_separation.reciprocal == pytest.approx(4, abs=0.05)
    with pytest.raises(StoreError, match="kb ingest"):
        fit_laws(chains[:1])


def test_curve_gives_the_papers_values():
    assert Curve(8, 1)(np.array([0, 0.25, 0.5, 0.75, 1])) == pytest.approx([12, 7.2, 4.4, 2.1, 0], abs=0.06)


def test_energy_is_zero_at_random_and_kt_ln_2_when_doubled():
    composition = np.arange(1, 21) * 10**6
    counts = np.outer(composition, composition) / 1e6
    assert np.allclose(contact_energies(counts, composition), 0, atol=1e-4)
    counts[0, 1] *= 3
    assert contact_energies(counts, composition)[1, 0] == pytest.approx(-0.596 * np.log(2), abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("tilt", [-1, 1])
def test_rebalancing_removes_hubs_and_a_tilt(seed, tilt):
    contacts = random_map(120, seed)
    hubs = np.where(np.arange(120) % 30 == 7, 0.4, 0)
    bias = 0.001 * separations(120) if tilt > 0 else 0.5 * np.exp(-separations(120) / 15)
    contacts = replace(contacts, scores=contacts.scores + (hubs[:, None] + hubs) + bias)
    result = rebalance(contacts, LAWS)

    def most(of):
        return np.bincount(np.ravel(list(best_pairs(of, result.contacts)))).max()

    assert most(contacts) > 25
    assert most(result.map) <= 15
    assert result.after.per_residue < result.before.per_residue / 2
    assert result.after.per_separation < result.before.per_separation / 2
    assert np.array_equal(result.map.scores, result.map.scores.T, equal_nan=True)
    assert np.array_equal(*(np.sort(m.scores, axis=None) for m in (contacts, result.map)), equal_nan=True)


def test_rebalancing_ignores_the_units_of_scores():
    contacts = random_map(60)
    scaled = replace(contacts, scores=contacts.scores * 64 - 128)
    assert best_pairs(rebalance(contacts, LAWS).map, 100) == best_pairs(rebalance(scaled, LAWS).map, 100)


@pytest.mark.parametrize("length", [8, 9, 20])
def test_tiny_and_flat_maps_stay_whole(length):
    contacts = random_map(length)
    flat = replace(contacts, scores=contacts.scores * 0)
    assert np.array_equal(rebalance(flat, LAWS).map.scores, flat.scores, equal_nan=True)
