import csv

import pytest
from nmr_samples import atom, dimer, renumbered, unfolded, villin

from kb.formats.coordinate_writer import write_models
from kb.tasks.restraints import load_restraints


@pytest.mark.parametrize("name", ["bounds.tbl", "bounds.nef", "bounds.upl"])
@pytest.mark.parametrize(
    ("written_for", "read_for"),
    [
        (villin, villin),
        (villin, lambda: unfolded(renumbered(villin(), 41))),
        (lambda: dimer(50), lambda: dimer(50)),
    ],
    ids=["same", "renumbered", "dimer"],
)
def test_exported_bounds_are_read_back(kb, tmp_path, name, written_for, read_for):
    structure = written_for()
    write_models(tmp_path / "protein.pdb", [structure])
    for output in (name, "bounds.tsv"):
        kb("export", "bounds", tmp_path / "protein.pdb", "-o", tmp_path / output)
    with (tmp_path / "bounds.tsv").open() as table:
        rows = list(csv.DictReader((line for line in table if line[0] != "#"), delimiter="\t"))
    wanted = {
        (
            *(atom(structure, int(row[f"res{n}"]), row[f"atom{n}"], row[f"chain{n}"]) for n in (1, 2)),
            side,
        ): float(row[side])
        for row in rows
        for side in ("lower", "upper")
    }
    restraints = load_restraints([tmp_path / name, *tmp_path.glob("*.lol")], read_for())
    distances = restraints.distances
    found = {
        (*pair, side): limit
        for side in ("lower", "upper")
        for pair, limit in zip(distances.pairs.tolist(), getattr(distances, side).tolist(), strict=True)
        if 0 < limit < 1000
    }
    assert found == pytest.approx(wanted, abs=0.002)
    assert not restraints.unmatched
    assert not any(file.unused for file in restraints.files)
    assert set(restraints.kinds) == {"NOE"}
