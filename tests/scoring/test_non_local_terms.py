"""The non-local terms of the engine, against finite differences and SciPy's splines."""

import numpy as np
import pytest
from nmr_samples import villin
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation
from scoring_samples import force_field

from kb.refine.model_frames import FrameTables
from kb.refine.term import SKIN
from kb.structure.topology import build_topology

NAMES = ("atom distances", "group surroundings", "residue positions")


@pytest.fixture(scope="module")
def terms():
    return force_field().system(build_topology(villin())).terms


def energy(term, xyz):
    return term.add(xyz, np.zeros_like(xyz), 1.0)


@pytest.mark.parametrize("name", NAMES)
def test_the_gradient_is_the_slope_of_the_energy(terms, name):
    term, random = terms[name], np.random.default_rng(0)
    xyz = villin().xyz + random.normal(0, 0.2, villin().xyz.shape)
    gradient = np.zeros_like(xyz)
    term.refresh(xyz)
    term.add(xyz, gradient, 0.7)
    for step in random.normal(0, 1e-6, (10, *xyz.shape)):
        slope = (energy(term, xyz + step) - energy(term, xyz - step)) / 2
        assert (gradient * step).sum() == pytest.approx(0.7 * slope, rel=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_a_neighbour_list_holds_within_its_skin_and_turning_changes_nothing(terms, name):
    term, xyz = terms[name], villin().xyz
    moved = xyz + np.random.default_rng(1).choice([-1, 1], xyz.shape) * SKIN / 2 / np.sqrt(3)
    term.refresh(xyz)
    stale = energy(term, moved)
    turned = np.ascontiguousarray(Rotation.random(random_state=2).apply(moved))
    term.refresh(turned)
    assert stale == pytest.approx(energy(term, turned), rel=1e-8) and abs(stale) > 1


def test_a_frame_table_is_a_quadratic_spline_in_the_frame():
    random = np.random.default_rng(3)
    tables = random.normal(size=(2, 3, 12, 12, 12)).astype(np.float32)
    points, classes = random.uniform(-2.5, 2.5, (30, 3)), random.integers(3, size=30)
    xyz = np.vstack([[0, 0, 0], [-1.5, 0, 0], [0.3, 2, 0], points, [6.1, 0, 0], [1, 1, 1]])
    position = np.array([0, 0, 0, *[5] * 31, 4])  # the last two atoms are too far, and too near in sequence
    term = FrameTables(
        np.array([[0, 1, 2, 1]]),
        np.array([1]),
        np.arange(3, 35),
        np.append(classes, [0, 0]),
        position,
        tables,
        width=1.0,
        separation=5,
    )
    xyz = np.ascontiguousarray(Rotation.random(random_state=4).apply(xyz) + 9)
    term.refresh(xyz)
    expected = sum(
        map_coordinates(tables[1, kind].astype(float), (point + 5.5)[:, None], order=2, prefilter=False)[0]
        for point, kind in zip(points, classes, strict=True)
    )
    assert energy(term, xyz) == pytest.approx(expected, abs=1e-6)
