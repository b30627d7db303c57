import numpy as np
import pytest
from contact_samples import random_map

from kb.contacts.contact_map import ContactMap
from kb.errors import InputError
from kb.formats.contact_maps import read_contact_map, write_contact_map


def read(tmp_path, text, **options):
    (tmp_path / "map").write_text(text)
    return read_contact_map(tmp_path / "map", **options)


@pytest.mark.parametrize("suffix", [".rr", ".rr.gz", ".mat", ".psicov", ".csv", ".ec"])
def test_round_trip(tmp_path, suffix):
    contacts, path = random_map(), tmp_path / f"map{suffix}"
    write_contact_map(contacts, path, remarks=["two\nlines"])
    back = read_contact_map(path)
    assert np.allclose(np.nan_to_num(back.scores), np.nan_to_num(contacts.scores), atol=1e-6)
    assert back.sequence == ("X" * 30 if suffix in (".mat", ".psicov") else contacts.sequence)


@pytest.mark.parametrize("suffix", [".rr", ".csv", ".ec"])
def test_a_domain_keeps_its_numbers(tmp_path, suffix):
    contacts = random_map(first_number=123)
    write_contact_map(contacts, tmp_path / f"map{suffix}")
    back = read_contact_map(tmp_path / f"map{suffix}")
    assert (back.first_number, back.sequence) == (123, contacts.sequence)


def test_rr_holds_only_scores_from_0_to_1_and_the_definition(tmp_path):
    scores = random_map(53).scores
    contacts = ContactMap("A" * 50 + "END", 9 * scores - 3, definition="centroid")
    write_contact_map(contacts, tmp_path / "map.rr")
    back = read_contact_map(tmp_path / "map.rr")
    assert (np.nanmin(back.scores), np.nanmax(back.scores)) == (0, 1)
    assert np.array_equal(back.ranked(), contacts.ranked())
    assert (back.sequence, back.definition) == (contacts.sequence, "centroid")


@pytest.mark.parametrize(
    "text",
    [
        "1 8 0 8 0.5\r\n\r\n9 2 0 8 0.25\r\n",
        "PFRMAT RR\nMODEL 1\n1 8 0.5\n2 9 0.25\nEND\nMODEL 2\n1 8 0.9\n",
        "Scores of my protein\ni;j;cn\n1;8;0,5\n;;\n2;9;0,25\n",
        '"j","i","probability","cn"\n8,1,1.0,0.5\n9,2,0.9,0.25\n',
        ",i,j,cn\n0,1,8,0.5\n1,2,9,0.25\n",
        "i,j,note,cn\n1,8,,0.5\n2,9,a b,0.25\n",
        "I,A i,J,A j,Cn\n1.0,A,8.0,C,0.5\n2.0,D,9.0,E,0.25\n",
        "1 A 8 C 0 0.5\n2 D 9 E 0 0.25\n",
    ],
)
def test_spellings_of_one_map(tmp_path, text):
    scores = read(tmp_path, text).scores
    assert (scores[7, 0], scores[1, 8], np.isfinite(scores).sum()) == (0.5, 0.25, 4)


def test_a_sequence_gives_the_length(tmp_path):
    assert len(read(tmp_path, "1 8 0 8 0.5\n", sequence="ACDEFGHIKLMN")) == 12


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">a\nACDE\n", "no scores"),
        ("1 8 0 8 0.5\n2 9 0 8\n", "line 2"),
        ("1 8 0 8 nan\n", "line 1"),
        ("0 8 0 8 0.5\n", "count from 1"),
        ("1 90000 0 8 0.5\n", "limit"),
        ("ACDE\n1 8 0 8 0.5\n", "sequence has only 4"),
        ("0.0 1 2 3 4 5\n" * 5, "6 values, but the matrix has 5 rows"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=f"map: .*{message}"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("name", "length", "best"),
    [
        ("casp_rr/1guu.rr", 50, (15, 27)),
        ("ccmpred_mat/toxd.mat", 59, (16, 40)),
        ("psicov_contacts/toxd.psicov", 59, (16, 40)),
        ("evcouplings/PABP_YEAST_ECs.txt", 82, (129, 131)),
        ("evcouplings/PABP_YEAST_CouplingScores.csv", 82, (129, 131)),
    ],
)
def test_real_files(data, name, length, best):
    contacts = read_contact_map(data / "formats" / name)
    assert len(contacts) == length
    assert best in [tuple(pair) for pair in np.transpose(contacts.ranked())[:3] + contacts.first_number]
