import numpy as np
import pytest
from buildup_cases import (
    centred,
    close_pairs,
    cloud,
    error,
    general_solver_volume,
    lengths,
    off_centre,
    overreach,
    solve,
)

from kb.buildup.contradictions import ContradictionError
from kb.errors import InputError
from kb.structure.restraints import DistanceRestraints

TETRAHEDRON = np.array([[0, 0, 0], [3, 0, 0], [0, 3, 0], [1, 1, 3.0]])


def every_pair(atoms):
    return np.column_stack(np.triu_indices(atoms, 1))


def listed(*rows):
    table = np.array(rows, float)
    return DistanceRestraints.between(table[:, :2].astype(int), table[:, 2], table[:, 3])


@pytest.mark.parametrize("seed", range(5))
def test_centred_intervals_give_back_positions_and_radii(seed):
    true = cloud((6, 6, 6), seed)
    radii = np.random.default_rng(seed).uniform(0.03, 0.2, len(true))
    solution = solve(centred(true, close_pairs(true, 5.5), radii), len(true))
    assert solution.determined.all()
    assert error(solution.xyz, true) < 1e-10
    np.testing.assert_allclose(solution.radius, radii, atol=1e-10)


@pytest.mark.parametrize("decimals", [2, 3, 6])
def test_rounded_distances_are_no_contradiction(decimals):
    true = cloud((6, 6, 6))
    pairs = close_pairs(true, 5.5)
    rounded = lengths(true, pairs).round(decimals)
    solution = solve(DistanceRestraints.between(pairs, rounded, rounded), len(true))
    assert solution.determined.all()
    assert error(solution.xyz, true) < 10.0**-decimals
    assert not solution.radius.any()


def test_error_does_not_build_up_along_a_rod():
    true = cloud((4, 4, 400))
    assert error(solve(centred(true, close_pairs(true, 5.5)), len(true)).xyz, true) < 1e-8


@pytest.mark.parametrize("joint", [True, False])
@pytest.mark.parametrize(("width", "removed", "limit"), [(0.04, 0.0, 0.05), (0.2, 0.3, 0.4)])
def test_off_centre_intervals(width, removed, limit, joint):
    true = cloud((6, 6, 6))
    bounds = off_centre(true, width, removed=removed)
    solution = solve(bounds, len(true), joint=joint)
    assert error(solution.xyz, true) < limit
    assert overreach(bounds, solution.xyz, solution.radius) < 1e-9
    assert solution.determined.mean() > 0.9
    assert np.median(solution.radius) > 0


@pytest.mark.parametrize(("seed", "width"), [(0, 0.04), (1, 0.04), (2, 0.2), (3, 0.2)])
def test_volume_matches_a_general_solver(seed, width):
    true = cloud((2, 2, 3), seed)
    bounds = off_centre(true, width, seed=seed)
    assert (solve(bounds, len(true)).radius ** 3).sum() > 0.95 * general_solver_volume(bounds, true)


def test_centred_intervals_that_no_radii_fill_keep_exact_positions():
    true = cloud((4, 4, 4))
    exact = centred(true, close_pairs(true, 6.0))
    bounds = DistanceRestraints.between(exact.pairs, 0.98 * exact.lower, 1.02 * exact.upper)
    solution = solve(bounds, len(true))
    assert error(solution.xyz, true) < 1e-10
    assert overreach(bounds, solution.xyz, solution.radius) < 1e-9
    assert (solution.radius**3).sum() > (solve(bounds, len(true), joint=False).radius ** 3).sum()


@pytest.mark.parametrize(("height", "determined"), [(2.0, False), (0.0, True)])
def test_coplanar_neighbours_fix_only_an_atom_in_their_plane(height, determined):
    true = np.vstack([TETRAHEDRON, [[3.5, 2.5, 0], [1, 2, 4], [-2, 1, height]]])
    pairs = np.vstack([every_pair(6), [[0, 6], [1, 6], [2, 6], [4, 6]]])
    solution = solve(centred(true, pairs), 7)
    assert solution.determined.tolist() == [True] * 6 + [determined]
    np.testing.assert_allclose(lengths(solution.xyz, pairs), lengths(true, pairs), atol=1e-6)


@pytest.mark.parametrize("atoms", [2, 3, 4, 12])
def test_a_flat_structure_is_determined(atoms):
    true = np.random.default_rng(0).uniform(0, 6, (atoms, 3)) * [1, 1, 0]
    solution = solve(centred(true, every_pair(atoms)), atoms)
    assert solution.determined.all()
    assert error(solution.xyz, true) < 1e-6


@pytest.mark.parametrize("neighbours", [1, 2, 3])
def test_an_atom_with_few_bounds_is_placed_but_flagged(neighbours):
    true = cloud((3, 3, 3))
    pairs = np.vstack([every_pair(26), [[other, 26] for other in range(neighbours)]])
    solution = solve(centred(true, pairs), 27)
    assert np.flatnonzero(~solution.determined).tolist() == [26]
    np.testing.assert_allclose(lengths(solution.xyz, pairs), lengths(true, pairs), atol=1e-6)


def test_wide_bounds_do_not_determine_an_atom():
    true = cloud((4, 4, 4))
    bounds = off_centre(true, 0.04)
    wide = (bounds.pairs == 0).any(axis=1)
    bounds.lower[wide], bounds.upper[wide] = 1.0, 15.0
    assert np.flatnonzero(~solve(bounds, len(true)).determined).tolist() == [0]


@pytest.mark.parametrize(("links", "rigid"), [(12, True), (4, False)])
def test_bodies_that_share_no_buildup_order_are_docked(links, rigid):
    true = np.vstack([cloud((3, 3, 4)), cloud((3, 3, 3), 1) + 9])
    pairs = np.vstack([every_pair(36), every_pair(27) + 36, [[n, 36 + n] for n in range(links)]])
    solution = solve(centred(true, pairs), len(true))
    assert solution.determined.tolist() == [True] * 36 + [rigid] * 27
    np.testing.assert_allclose(lengths(solution.xyz, pairs), lengths(true, pairs), atol=1e-6)
    assert (error(solution.xyz, true) < 1e-6) == rigid


@pytest.mark.parametrize("seed", range(6))
def test_atoms_called_determined_are_right_when_data_are_thin(seed):
    true = cloud((5, 5, 6), seed)
    bounds = off_centre(true, 0.0, removed=0.45, cutoff=5.0, seed=seed)
    solution = solve(bounds, len(true))
    assert 4 <= solution.determined.sum() < len(true)
    assert error(solution.xyz[solution.determined], true[solution.determined]) < 1e-7


def test_noisy_domain_on_a_thin_neck_is_flagged():
    true = np.vstack(
        [
            cloud((5, 5, 5)),
            cloud((2, 2, 12), 1) * [0.7, 0.7, 0.8] + [4, 4, 13],
            cloud((4, 4, 4), 2) + np.array([1, 1, 38.5]),
        ]
    )
    solution = solve(off_centre(true, 0.2, removed=0.2), len(true))
    assert solution.determined[:125].mean() > 0.8
    assert solution.determined[-64:].mean() < 0.5


def test_graph_without_a_clique_is_satisfied_but_not_called_determined():
    true = cloud((4, 4, 3))
    pairs = close_pairs(true, 8.0)
    bounds = centred(true, pairs[pairs.sum(axis=1) % 2 == 1], np.full(len(true), 0.02))
    solution = solve(bounds, len(true))
    assert overreach(bounds, solution.xyz, solution.radius) < 1e-6
    assert not solution.determined.any()


def test_pieces_are_solved_apart_and_only_the_largest_counts():
    small, large = cloud((2, 2, 3)), cloud((3, 3, 3))
    true = np.vstack([small, [[0, 0, 0]], large])
    solution = solve(centred(true, np.vstack([every_pair(12), every_pair(27) + 13])), len(true))
    assert solution.piece.tolist() == [1] * 12 + [2] + [0] * 27
    assert (solution.determined == (solution.piece == 0)).all()
    assert max(error(solution.xyz[:12], small), error(solution.xyz[13:], large)) < 1e-10
    assert solution.xyz[:12, 0].min() > solution.xyz[13:, 0].max()
    assert np.isnan(solution.xyz[12]).all()


def test_one_pair_shares_its_interval():
    solution = solve(listed((0, 1, 2, 4)), 2)
    assert lengths(solution.xyz, every_pair(2)) == pytest.approx(3, abs=1e-3)
    assert sorted(solution.radius) == pytest.approx([0, 1], abs=1e-3)


def test_a_lower_bound_alone_picks_the_mirror_position():
    true = np.vstack([TETRAHEDRON, [1, 1, -2]])
    exact = centred(true, np.vstack([every_pair(4), [[0, 4], [1, 4], [2, 4]]]))
    rows = np.column_stack([exact.pairs, exact.lower, exact.upper])
    assert error(solve(listed(*rows, (3, 4, 4, np.inf)), 5).xyz, true) < 1e-6


def test_repeated_pairs_are_intersected_or_refused():
    solution = solve(listed((0, 1, 2, 4), (1, 0, 3.9, 9)), 2)
    assert 3.9 <= lengths(solution.xyz, every_pair(2))[0] <= 4
    with pytest.raises(ContradictionError, match=r"1 - 2 \[2, 4\]; 2 - 1 \[5, 9\]"):
        solve(listed((0, 1, 2, 4), (1, 0, 5, 9)), 2)


def test_a_broken_chain_of_triangles_is_shown():
    with pytest.raises(
        ContradictionError, match=r"1 - 4 \[7, 8\]; 1 - 2 \[1, 2\]; 2 - 3 \[1, 2\]; 3 - 4 \[1, 2\]"
    ):
        solve(listed((0, 1, 1, 2), (1, 2, 1, 2), (2, 3, 1, 2), (0, 3, 7, 8)), 4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("width", "shift"), [(0.0, -0.6), (0.04, -1.0), (0.04, 12.0)])
def test_one_wrong_distance_among_many_is_named(seed, width, shift):
    true = cloud((5, 5, 5), seed)
    bounds = off_centre(true, width, seed=seed)
    row = np.flatnonzero(bounds.lower > 4)[37 * seed]
    bounds.lower[row] += shift
    bounds.upper[row] += shift
    with pytest.raises(ContradictionError) as caught:
        solve(bounds, len(true))
    assert bounds.pairs[row].tolist() in caught.value.groups[0][:, :2].tolist()


@pytest.mark.parametrize("row", [(0, 0, 1, 2), (0, 5, 1, 2), (0, 1, np.nan, 2), (0, 1, 1, np.inf)])
def test_unusable_bounds(row):
    with pytest.raises(InputError):
        solve(listed(row), 2)
