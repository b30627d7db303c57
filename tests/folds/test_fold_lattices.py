"""Elements, packing scores, Forms, enumeration and topology strings."""

from itertools import pairwise, permutations, product

import numpy as np
import pytest
from fold_samples import elements_for, lattice_trace
from scipy.spatial.transform import Rotation

from kb.errors import InputError
from kb.folds.assignment import assign_topology, packing_score
from kb.folds.elements import Element, axis_segments, elements_of, letters_of, trace_letters, variants
from kb.folds.enumeration import SPAN_PER_RESIDUE, SPAN_SLACK, enumerate_folds
from kb.folds.forms import Form, forms_for
from kb.folds.packing import (
    REACH,
    Packing,
    dihedral_cosines,
    flanked_weights,
    overlap_areas,
    predicted_packing,
    screening,
)
from kb.folds.topology import FoldTopology
from kb.formats.coordinates import read_structure
from kb.structure.chain import protein_chains
from kb.structure.geometry import dihedral
from kb.tasks.fold_ranking import fold_topologies

FOLDS = [
    "B2+.a1-.B1+.c1-.B3+.c2-.B4+.c3-.B5+.a2-",
    "A2+.b2-.A4+.A3-.b1+.A1-",
    "A1+.A2-.B3+.B4-.A4+.A3-.B2+.B1-",
    "a1+.a2-.b2+.b1-",
    "a1+.B1-.B2+.C2-.C1+.d1-",
]


def test_flanks_have_half_weight_and_stop_halfway():
    weights = flanked_weights([Element("E", 5, 8), Element("H", 11, 16)], 22)
    assert weights[0].tolist() == [0] * 2 + [0.5] * 3 + [1] * 3 + [0.5] + [0] * 13
    assert weights[1].tolist() == [0] * 10 + [0.5] + [1] * 5 + [0.5] * 3 + [0] * 3


@pytest.mark.parametrize("sense", [1, -1])
def test_a_ladder_gives_its_polarity(sense):
    scores = np.zeros((30, 30))
    scores[np.arange(4, 8), np.arange(20, 24)[::sense]] = 1
    packing = predicted_packing(scores + scores.T, [Element("E", 4, 8), Element("E", 20, 24)])
    assert (packing.strength[0, 1], packing.polarity[1, 0]) == pytest.approx((4, 4 * sense))


def test_an_even_block_has_no_polarity_and_counts_its_flanks_half():
    packing = predicted_packing(np.ones((30, 30)), [Element("E", 4, 8), Element("E", 20, 25)])
    assert (packing.strength[0, 1], packing.polarity[0, 1]) == pytest.approx((7 * 8, 0))


def test_overlap_areas_of_parallel_sticks():
    stick = np.array([[0.0, 0, 0], [0, 12, 0]])
    shifts = np.array([[0, 0, 0], [5, 0, 0], [0, 4, 10], [5, 13, 0], [25, 0, 0]])
    segments = stick + shifts[:, None]
    segments[2] = segments[2, ::-1].copy()
    expected = [0, 12 * (1 / 5 - 1 / REACH), 8 * (1 / 10 - 1 / REACH), 0, 0]
    assert overlap_areas(segments)[0] == pytest.approx(expected)
    assert dihedral_cosines(segments)[0, 1:3] == pytest.approx([1, -1])


def test_areas_are_symmetric_and_do_not_depend_on_the_frame():
    random = np.random.default_rng(0)
    segments = random.normal(0, 6, (8, 2, 3))
    areas, middles = overlap_areas(segments), segments.mean(axis=1)
    assert areas.max() > 0.3
    assert areas == pytest.approx(areas.T)
    assert overlap_areas(segments @ Rotation.random(random_state=1).as_matrix() + 7) == pytest.approx(areas)
    angles = dihedral(segments[0, 1], middles[0], middles[1:], segments[1:, 1])
    assert dihedral_cosines(segments)[0, 1:] == pytest.approx(np.cos(angles))


def test_a_sheet_screens_and_a_layer_damps():
    form = Form((("H", 1), ("E", 4), ("H", 1)))
    factors = screening(form.kinds == "E", form.layers, form.places)
    assert factors[0, 1:].tolist() == [1, 1, 1, 1, 0]
    assert factors[1, 2:5] == pytest.approx([1, 1 / 4, 1 / 9])
    helices = Form((("H", 1), ("H", 2), ("H", 1)))
    assert screening(helices.kinds == "E", helices.layers, helices.places)[0, 3] == 1


def test_variants_begin_with_the_likeliest_and_try_the_doubtful():
    states = np.array([[0.05, 0.05, 0.9]] * 40)
    states[2:12], states[15:20], states[24:29] = [0.9, 0.05, 0.05], [0.05, 0.9, 0.05], [0.05, 0.6, 0.35]
    states[33:37] = [0.05, 0.4, 0.55]
    readings = ["".join(element.kind for element in elements) for elements in variants(states)]
    assert readings[0] == "HEE"
    assert {"HEEE", "H", "EE"} <= set(readings)


@pytest.mark.parametrize("text", FOLDS)
def test_a_string_is_the_same_from_every_side_but_not_in_a_mirror(text):
    fold = FoldTopology.parse(text)
    parts = np.array([fold.layers, fold.places, fold.directions])
    for signs in product((1, -1), repeat=3):
        turned = FoldTopology.of(fold.kinds, *(parts * np.array(signs)[:, None]))
        assert (turned == fold) == (np.prod(signs) == 1)
    assert FoldTopology.parse(str(fold)) == fold


def test_a_square_bundle_is_the_same_after_a_quarter_turn():
    bundles = {
        str(FoldTopology.of("HHHH", np.roll([0, 0, 1, 1], n), np.roll([0, 1, 1, 0], n), [1, -1, 1, -1]))
        for n in range(4)
    }
    assert len(bundles) == 1


@pytest.mark.parametrize("text", ["", "A1", "A1+.A1-", "A1+..A2-", "A0+"])
def test_bad_strings_are_refused(text):
    with pytest.raises(InputError):
        FoldTopology.parse(text)


@pytest.mark.parametrize("text", FOLDS)
def test_a_built_fold_gets_its_string_back_in_any_frame(text):
    ca, elements = lattice_trace(text)
    random = np.random.default_rng(0)
    for seed in range(5):
        moved = (ca + random.normal(0, 0.2, ca.shape)) @ Rotation.random(random_state=seed).as_matrix()
        assert assign_topology(moved, elements) == FoldTopology.parse(text)
        assert assign_topology(-moved, elements) != FoldTopology.parse(text)


def test_the_trace_shows_its_elements_and_their_axes():
    ca, elements = lattice_trace(FOLDS[1])
    assert [e.kind for e in elements_of(trace_letters(ca))] == [e.kind for e in elements]
    assert "H" not in trace_letters(-ca)
    fold = FoldTopology.parse(FOLDS[1])
    frames, segments = Form.of(fold).frames[Form.of(fold).sites(fold)], axis_segments(ca, elements)
    assert np.abs(segments.mean(axis=1) - frames[:, 0]).max() < 0.3
    along = ((segments[:, 1] - segments[:, 0]) * frames[:, 1]).sum(axis=1)
    assert along == pytest.approx(
        [d * e.extent for d, e in zip(fold.directions, elements, strict=True)], 0.01
    )


def test_forms_cover_the_three_classes():
    def shapes(helices, strands):
        return {"".join(f"{kind}{size}" for kind, size in form.stack) for form in forms_for(helices, strands)}

    assert {"H2E5H3", "E5H5", "H2E3E2H3"} <= shapes(5, 5)
    assert shapes(0, 7) == {"E7", "E2E5", "E3E4"}
    assert shapes(4, 0) == {"H2H2", "H1H2H1"}
    assert not shapes(2, 0) and not shapes(30, 0) and not shapes(12, 2)


def _obeys_the_rules(form, elements, sites, directions):
    """The rules again, from coordinates."""
    points = np.insert(form.plan[sites], 1, 0.0, axis=1)
    loops = []
    for n in range(len(sites) - 1):
        along = (elements[n].extent + elements[n + 1].extent) / 2 * (directions[n] == directions[n + 1])
        reach = SPAN_PER_RESIDUE * (elements[n + 1].start - elements[n].end + 1) + SPAN_SLACK
        if np.hypot(np.linalg.norm(points[n + 1] - points[n]), along) > reach:
            return False
        if directions[n] != directions[n + 1]:
            loops.append((directions[n], *form.plan[sites[n : n + 2]]))
    for (end, a, b), (other_end, c, d) in permutations(loops, 2):
        matrix = np.column_stack([b - a, c - d])
        may_cross = end == other_end and abs(np.linalg.det(matrix)) > 1e-9
        if may_cross and (np.abs(np.linalg.solve(matrix, c - a) - 0.5) < 0.499).all():
            return False
    strands = [n for n, element in enumerate(elements) if element.kind == "E"]
    for layer in set(form.layers[sites[strands]]):
        own = [n for n in strands if form.layers[sites[n]] == layer]
        for first, last in pairwise(own):
            if directions[first] == directions[last] and last > first + 1:
                up = np.array([0, directions[first], 0])
                side = np.array([0, 0, np.sign(points[first + 1 : last, 2] - points[first, 2]).sum()])
                # The chain goes up the first strand and then out to the side: a right-handed screw.
                if np.cross(up, side) @ (points[last] - points[first]) < 0:
                    return False
    return True


@pytest.mark.parametrize(
    ("kinds", "stack", "loop"),
    [
        ("EHEHE", (("H", 1), ("E", 3), ("H", 1)), 6),
        ("EHEEH", (("E", 3), ("H", 2)), 1),
        ("EEEEE", (("E", 2), ("E", 3)), 4),
        ("HHHH", (("H", 2), ("H", 2)), 3),
    ],
)
def test_enumeration_finds_what_brute_force_finds(kinds, stack, loop):
    form, elements = Form(stack), elements_for(kinds, loop)
    every, allowed = set(), set()
    for sites in map(np.array, permutations(range(len(kinds)))):
        if "".join(form.kinds[sites]) == kinds:
            for directions in product((1, -1), repeat=len(kinds)):
                fold = FoldTopology.of(kinds, form.layers[sites], form.places[sites], directions)
                every.add(fold)
                if _obeys_the_rules(form, elements, sites, directions):
                    allowed.add(fold)
    blank = Packing(*np.zeros((2, len(kinds), len(kinds))))
    found = enumerate_folds(form, elements, blank, width=10**6, keep=10**6)
    assert {fold.topology for fold in found} == allowed
    assert 0 < len(found) == len(allowed) < len(every)


@pytest.mark.parametrize("text", FOLDS[:2])
def test_true_contacts_lead_the_pruned_search_to_the_fold(text):
    ca, elements = lattice_trace(text)
    inside = np.array([letter != "C" for letter in letters_of(elements, len(ca))])
    packing = predicted_packing(
        (np.linalg.norm(ca[:, None] - ca, axis=2) < 9.5) * np.outer(inside, inside), elements
    )
    kinds = FoldTopology.parse(text).kinds
    forms = forms_for(kinds.count("H"), kinds.count("E"))
    folds = [fold for form in forms for fold in enumerate_folds(form, elements, packing, width=100)]
    folds.sort(key=lambda fold: -fold.score)
    assert folds[0].topology == FoldTopology.parse(text)
    worst = lattice_trace(str(folds[-1].topology))[0]
    assert packing_score(ca, elements, packing) > packing_score(worst, elements, packing)


def test_chey_has_its_known_sheet_and_the_lattices_hand(data):
    """Parallel strands in the order 2 1 3 4 5, with the first and last helix on one side."""
    (chain,) = fold_topologies(data / "families" / "paper_3chyA" / "structure.pdb")
    assert chain.topology == FOLDS[0]
    fold = FoldTopology.parse(chain.topology)
    assert _obeys_the_rules(
        Form.of(fold), elements_for(fold.kinds), Form.of(fold).sites(fold), fold.directions
    )


@pytest.mark.parametrize("name", ["paper_3chyA", "paper_5p21A", "paper_2trxA"])
def test_the_trace_agrees_with_hydrogen_bonds(data, name):
    chain = protein_chains(read_structure(data / "families" / name / "structure.pdb"))["A"]
    ours, theirs = (
        np.array(list(letters_of(elements_of(letters), len(chain))))
        for letters in (trace_letters(chain.xyz[:, 1]), chain.secondary.tobytes().decode())
    )
    assert (ours == theirs).mean() > 0.8
