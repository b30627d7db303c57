import gzip

import numpy as np
import pytest
from Bio import AlignIO

from kb.errors import InputError
from kb.formats.alignments import read_alignment
from kb.structure.chemistry import sequence_of, sequence_types

EXPECTED = ["ACDEFG", "ACXEYG", "XCDEFW"]
SAME_ALIGNMENT = {
    "fasta": ">q\nACD--EFG\n>b\nAC-KLEYG\n>c\n-CD--EFW\n",
    "wrapped": "My family\n\n>q one\nACD-\n-EFG\n\n>b\nAC-K\nLEYG \n>c\n.CD.\n.EFW*\n",
    "lower case": ">q\nacd--efg\n>b\nac-kleyg\n>c\n-cd--efw\n",
    "a2m": ">q\nACD..EFG\n>b\nAC-klEYG\n>c\n-CD..EFW\n",
    "a3m": "#6\t1\n>ss_pred\nCCHHHC\n>ss_conf\n998877\n>q\nACDEFG\n>b\nACBklEYG\n>c\n-CDEFWaa\n\0",
    "stockholm": "# STOCKHOLM 1.0\nq ACD.\nb AC-k\nc -CD.\n#=GC RF xxx.\n\nq .EFG\nb lEYG\nc .EFW\n//\n",
    "clustal": "CLUSTAL W\n\nq ACD- 3\nb AC-K 3\nc -CD- 2\n   *  \n\nq -EFG 6\nb LEYG 7\nc -EFW 5\n   *:\n",
    "psicov": "ACDEFG\nAC-EYG\n\n-CDEFW\n",
}


def read(tmp_path, text, **options):
    path = tmp_path / "family.aln"
    path.write_text(text)
    return [sequence_of(row) for row in read_alignment(path, **options).residues]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", SAME_ALIGNMENT)
def test_every_format_gives_the_same_rows(tmp_path, name, ending):
    assert read(tmp_path, SAME_ALIGNMENT[name].replace("\n", ending)) == EXPECTED


def test_gzip(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(SAME_ALIGNMENT["a3m"].encode()))
    assert read_alignment(tmp_path / "a.gz").sequence == "ACDEFG"


@pytest.mark.parametrize("query", ["sp|P1|B_HUMAN/3-9", "sp|P1|B_HUMAN", "P1", "b_human", "2"])
def test_query_in_another_row(tmp_path, query):
    text = SAME_ALIGNMENT["fasta"].replace(">b", ">sp|P1|B_HUMAN/3-9")
    assert read(tmp_path, text, query=query) == ["ACKLEYG", "ACXXEFG", "XCXXEFW"]


def test_a3m_query_keeps_its_insertions(tmp_path):
    assert read(tmp_path, SAME_ALIGNMENT["a3m"], query="c") == ["CDEFWAA", "CDEFGXX", "CXEYGXX"]


def test_a3m_rows_of_equal_length_still_drop_insertions(tmp_path):
    assert read(tmp_path, ">q\nACDk\n>b\nAkCD\n") == ["ACDK", "ACDX"]


def test_psicov_query_is_the_first_row_without_gaps(tmp_path):
    assert read(tmp_path, "-CDE\nACDF\nWCDF\n") == ["ACDF", "XCDE", "WCDF"]


def test_clustal_names_cut_to_the_same_text(tmp_path):
    assert read(tmp_path, "CLUSTAL\n\nx AC\nx WC\n\nx DE\nx DF\n") == ["ACDE", "WCDF"]


@pytest.mark.parametrize(
    ("text", "query", "message"),
    [
        ("", None, "no sequences"),
        (">a\nACDE\n>b\nACD\n>c\nACDE\n", None, "sequence b has 3 columns where others have 4"),
        (">alpha\nACDE\n", "alpah", "not among .* alpha"),
        (">a/1-2\nAC\n>a/5-6\nDE\n", "a", "fits 2 sequences"),
        (">a\n----\n>b\nACDE\n", None, "no residues"),
        (">a\nACDE\n>b\nAC3E\n", None, "sequence b has '3'"),
        ("# STOCKHOLM 1.0\na AC\nb AC\n//\nc DE\nd DE\n//\n", None, "one alignment"),
    ],
)
def test_mistakes_are_named(tmp_path, text, query, message):
    with pytest.raises(InputError, match=f"family.aln: .*{message}"):
        read(tmp_path, text, query=query)


@pytest.mark.parametrize("kind", ["stockholm", "clustal", "fasta"])
def test_real_files_agree_with_biopython(data, kind):
    paths = sorted((data / "formats" / kind).iterdir())
    assert paths
    for path in paths:
        rows = [str(record.seq).upper() for record in AlignIO.read(path, kind)]
        kept = [letter.isalpha() for letter in rows[0]]
        assert np.array_equal(read_alignment(path).residues, [sequence_types(row)[kept] for row in rows])
