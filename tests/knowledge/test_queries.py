import json
import math

import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.stats import norm

from kb.formats.sequences import protein_of_sequence
from kb.statistics.bounds import density_bounds
from kb.statistics.harmonic_terms import harmonic_terms
from kb.statistics.histograms import bin_centres
from kb.statistics.potentials import POPULATED, Potentials
from kb.store.knowledge_base import KnowledgeBase

KNOWLEDGE = KnowledgeBase("bundled")


def query(kb, *arguments):
    return json.loads(kb("query", *arguments, "--json").stdout, parse_constant=pytest.fail)


def test_raw_follows_the_papers_formulas(kb):
    found = query(
        kb, "ala:ca", "W:CB", "--via", "GLY", "--raw", "-k", 1.5, "--temperature", 600, "--weight", 2
    )
    assert len(found["counts"]) == 200 and sum(found["counts"]) == found["count"] > 0
    assert found["upper"] == pytest.approx(found["mean"] + 1.5 * found["sd"])
    for count, probability, energy in zip(
        found["counts"], found["probability"], found["energy"], strict=True
    ):
        assert probability == pytest.approx(count / found["count"])
        assert energy == (
            pytest.approx(-2 * 0.0019872 * 600 * math.log(probability), 1e-4) if count else None
        )


def test_known_geometry():
    assert KNOWLEDGE.query("X:C", "X:N", raw=True).mean == pytest.approx(1.33, abs=0.005)
    assert KNOWLEDGE.query("X:O", "X:N", separation=4, secondary="helix").density_lower == pytest.approx(
        2.7, abs=0.15
    )
    assert KNOWLEDGE.query("X:CA", "X:CA", separation=2, secondary="strand").mean == pytest.approx(
        6.65, abs=0.1
    )
    cis = KNOWLEDGE.query("X:CA", "PRO:CA").probability[:33].sum()
    assert 0.03 < cis < 0.07


def test_an_unobserved_type_has_finite_energies_and_honest_bounds(kb):
    via = next(r for r in "WCMH" if not KNOWLEDGE.query("W:CA", "W:CA", via=r, secondary="helix").count)
    raw, smooth = (query(kb, "W:CA", "W:CA", "--via", via, "--ss", "helix", *own) for own in (["--raw"], []))
    assert raw["mean"] is None
    assert None not in smooth["energy"]
    assert 5 < smooth["lower"] < 5.45 < smooth["upper"] < 6


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("GLY:CB ALA:CA", "GLY has no heavy atom 'CB'"),
        ("ALA CA", "RESIDUE:ATOM"),
        ("FOO:CA ALA:CA", "unknown residue"),
        ("ALA:CA ALA:CA --via GLY --separation 4", "3 residues between"),
        ("ALA:CA ALA:CA --separation 0", "from 1 to"),
        ("SER:OG ALA:CA", "kb ingest"),
    ],
)
def test_bad_queries_name_the_cause(kb, arguments, cause):
    assert cause in kb("query", *arguments.split(), status=1).stderr


def test_table_and_plot(kb, tmp_path):
    assert "3.7-3.8" in kb("query", "ALA:CA", "TRP:CA", "--plot", tmp_path / "plot.png").stdout
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_highest_density_bounds_of_known_distributions():
    normal = np.diff(norm.cdf(np.arange(201) / 10, 8, 1))
    falling = np.diff(1 - np.exp(-np.arange(201) / 10))
    lower, upper = density_bounds(np.array([normal, falling]), 2)
    assert (*lower, *upper) == pytest.approx((6, 0, 10, -math.log(0.0455)), abs=0.02)


@pytest.fixture(scope="module")
def curves():
    distances = KNOWLEDGE.distances().for_protein(protein_of_sequence("WGPCDV"), separations=(1, 2, 4))
    return Potentials.of(distances.probability[distances.table_row], 300, 1)


def test_potentials_are_the_natural_spline_and_their_slopes_match_finite_differences(curves):
    r = np.random.default_rng(0).uniform(0.5, 22, 300)
    for row in range(0, len(curves), 7):
        energy, slope = curves.evaluate(np.array(row), r)
        low, high = bin_centres()[curves.window[row]]
        inside = (low < r) & (r < high)
        spline = CubicSpline(bin_centres(), curves.energy[row], bc_type="natural")
        assert energy[inside] == pytest.approx(spline(r[inside]))
        assert slope == pytest.approx((curves.evaluate(np.array(row), r + 1e-7)[0] - energy) / 1e-7, abs=1e-3)
        assert (slope[r < low] < 0).all() and (slope[r > high] > 0).all()


@pytest.mark.parametrize("weight", [1, 40])
def test_harmonic_terms_match_the_potential_and_make_no_false_well(curves, weight):
    curves = Potentials.of(curves.probability[:: 1 if weight == 1 else 9], 300, weight)
    r = np.arange(0.005, 30, 0.01)
    for row in range(len(curves)):
        fitted, ours = harmonic_terms(curves, row).evaluate(r), curves.evaluate(np.array(row), r)[0]
        populated = curves.probability[row].take((r * 10).astype(int), mode="clip") >= POPULATED
        assert np.abs(fitted - ours)[populated].max() <= 0.05 * weight
        assert fitted.min() >= ours.min() - 0.05 * weight
        assert fitted[-1] > fitted[-2] and fitted[0] > fitted[1]
