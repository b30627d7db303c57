import numpy as np
import pytest

from kb.formats.coordinates import read_structure
from kb.structure.topology import complete_structure
from kb.tasks.restraints import load_restraints, read_start


def test_the_formats_of_a_renumbered_homodimer_agree(data):
    folder = data / "nmr" / "2kyi"
    structure = complete_structure(read_structure(folder / "2kyi.pdb"))
    loaded = [
        load_restraints(folder / name, structure) for name in ("DhR8C_2kyi.nef", "2kyi_mr.str", "2kyi.mr")
    ]
    assert [[place.offset for place in r.files[0].numbering] for r in loaded] == [[0, 71], [19, 90], [19, 90]]
    violations = np.sort([r.distances.violations(structure.xyz) for r in loaded])
    assert violations.shape == (3, 1974)
    assert violations == pytest.approx(violations[[1, 2, 0]], abs=1e-6)
    assert violations.max() < 0.3


@pytest.mark.parametrize("name", ["CtR148A_2ko1.nef", "2ko1_mr.str"])
def test_a_restraint_file_as_the_start(data, name):
    folder = data / "nmr" / "2ko1"
    structure = complete_structure(read_start(folder / name).models[0])
    restraints = load_restraints(folder / "2ko1.mr", structure)
    assert [(place.chain, place.offset) for place in restraints.files[0].numbering] == [("A", 0), ("B", -100)]
    assert (len(restraints.distances), len(restraints.dihedrals), len(restraints.unmatched)) == (5263, 232, 0)
