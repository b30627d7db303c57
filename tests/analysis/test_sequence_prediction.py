import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from analysis_cases import VILLIN, kirchhoff, lattice, trace_of, villin
from scipy.spatial.distance import cdist

from kb.analysis.sequence_fitting import is_held_out
from kb.analysis.sequence_network import Batch, Pass, initial_weights, residue_codes
from kb.analysis.sequence_training import Example, chain_loss
from kb.formats.alignments import Alignment, read_alignment
from kb.formats.coordinates import read_structure
from kb.formats.secondary_structure import read_secondary_structure
from kb.structure.chain import protein_chains
from kb.structure.chemistry import sequence_types
from kb.structure.mapping import align_sequences
from kb.tasks.analyze_profiles import analyze_profiles, survey_profiles
from kb.tasks.predict import load_predictor, predict_sequence
from kb.tasks.predict_training import train_predictor

UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"
(CHAIN,) = protein_chains(villin()).values()


def stored(chains):
    """Stands in for a knowledge base."""
    return SimpleNamespace(
        chains=lambda: [(f"pdb_0000{1000 + n}", "A", chain) for n, chain in enumerate(chains)],
        status=lambda: SimpleNamespace(checksum="abc"),
        require_enough=lambda: None,
    )


def test_gradient_matches_finite_differences():
    rng, example = np.random.default_rng(0), Example.of(CHAIN)
    example = replace(example, profiles=rng.normal(size=example.profiles.shape))
    example.profiles[:] -= example.profiles.mean(axis=0)
    weights = {
        name: array + rng.normal(0, 0.01, array.shape) for name, array in initial_weights(16, rng).items()
    }
    batch = Batch.of([residue_codes()[example.types], residue_codes()[example.types[::-1]]])

    def loss(weights):
        run = Pass(weights, batch, rng=np.random.default_rng(1), dropout=0.2)
        total, by_output = 0.0, np.zeros_like(run.outputs)
        for span in batch.spans:
            part, by_output[span] = chain_loss(run.outputs[span], example)
            total += part
        return total, run.gradient(by_output)

    for name, gradient in loss(weights)[1].items():
        step = rng.normal(0, 1e-8, gradient.shape)
        up, down = (loss(weights | {name: weights[name] + sign * step})[0] for sign in (1, -1))
        assert (up - down) / 2 == pytest.approx((gradient * step).sum(), rel=1e-3), name


def test_chains_in_a_batch_do_not_see_each_other():
    network, codes = load_predictor().model.networks[0], residue_codes()[sequence_types(UBIQUITIN)]
    alone, together = Batch.of([codes]), Batch.of([codes[::-1], codes, codes[:5]])
    expected = Pass(network, alone).outputs[alone.spans[0]]
    np.testing.assert_allclose(Pass(network, together).outputs[together.spans[1]], expected, atol=1e-3)


def test_training_learns_holds_out_and_repeats(tmp_path, kb):
    """B is made high at lysine, which only a working fit can find in sequences that it has not seen."""
    rng, chains = np.random.default_rng(0), []
    for _ in range(120):
        length = rng.integers(30, len(CHAIN))
        types = rng.choice(sequence_types("KALE"), length)
        parts = {name: getattr(CHAIN, name)[:length] for name in ("number", "linked", "secondary", "xyz")}
        b_factor = np.tile(20.0 + 10 * (types == sequence_types("K"))[:, None], 14)
        chains.append(replace(CHAIN, types=types, b_factor=b_factor, **parts))
    families = [f"1.10.{n}.10" for n in range(100)]
    rows = "".join(f"{1000 + n}\tA\t{family}\n" for n, family in enumerate(families))
    (tmp_path / "index.tsv").write_text("pdb_id\tchain\tcath\n" + rows)
    (tmp_path / "exclude.txt").write_text("1118\n1119\n")
    settings = {"exclude": tmp_path / "exclude.txt", "networks": 1, "epochs": 8, "jobs": 1}
    training = train_predictor(stored(chains), index=tmp_path / "index.tsv", **settings)
    held_out = sum(map(is_held_out, families))
    assert training.validated.training["chains"] == 100 - held_out
    assert (training.predictor.training["chains"], training.predictor.accuracy.chains) == (118, held_out)
    assert training.predictor.accuracy.b_factor > 0.9

    training.predictor.save(tmp_path / "w.npz")
    run = kb("predict", "--sequence", "KALE" * 8, "--weights", tmp_path / "w.npz", "--json")
    again = predict_sequence("KALE" * 8, predictor=train_predictor(stored(chains), **settings).predictor)
    np.testing.assert_allclose(json.loads(run.stdout)[0]["r2"], again.r2, rtol=1e-6)


def test_bundled_model_knows_ubiquitin():
    prediction = predict_sequence(UBIQUITIN)
    in_1ubq = "CEEEEEECCCCEEEEECCCCCEHHHHHHHHHHHHCCCHHHEEEEECCEECCCCCECHHHCCCCCCEEEEEECCCCC"
    assert np.mean(np.array(list(prediction.secondary_structure)) == list(in_1ubq)) > 0.65
    assert prediction.b_factor[-3:].mean() > 1.5  # the tail is the most mobile part
    assert 10 < np.sqrt(prediction.r2.mean()) < 14  # the radius of gyration is 11.5 angstrom
    assert np.arange(76) @ prediction.pc1 > 0
    distances = prediction.distances()
    assert (distances == distances.T).all()
    np.testing.assert_allclose(np.diag(distances, 1), 3.8)
    assert prediction.accuracy.distance_error < prediction.accuracy.baseline_error
    assert prediction.training["networks"] == len(prediction.model.networks)


def test_copies_of_the_query_change_nothing():
    copies = Alignment("q", np.tile(sequence_types(UBIQUITIN), (5, 1)))
    found = predict_sequence(UBIQUITIN, alignment=copies)
    np.testing.assert_allclose(found.b_factor, predict_sequence(UBIQUITIN).b_factor, atol=1e-4)


def test_real_alignments_improve_the_prediction(data):
    gains = []
    for folder in sorted((data / "families").glob("paper_*")):
        alignment = read_alignment(folder / "alignment.fasta")
        chain = next(iter(protein_chains(read_structure(folder / "structure.pdb")).values()))
        own, theirs = align_sequences(alignment.sequence, chain.sequence).T
        found = (predict_sequence(alignment.sequence, alignment=given) for given in (None, alignment))
        gains.append(
            [np.mean(p.state_probabilities.argmax(1)[own] == Example.of(chain).states[theirs]) for p in found]
        )
    assert np.diff(np.mean(gains, axis=0)) > 0.02


def test_command_reads_fasta_and_alignments(kb, tmp_path):
    (tmp_path / "in.fa").write_text(f">=one\n{UBIQUITIN.lower()}\n>two\nM\n")
    run = kb("predict", tmp_path / "in.fa", "--json", "-o", tmp_path / "out.tsv")
    first, second = json.loads(run.stdout)
    assert (first["id"], len(first["b_factor"]), len(first["r2"]), len(first["pc1"])) == ("=one", 76, 76, 76)
    assert second["b_factor"] == second["pc1"] == [0]
    assert "two: the model knows chains of 30 to 800" in run.stderr
    assert (tmp_path / "out.tsv").read_text().splitlines()[1].startswith("'=one\t1\tM\tC")

    (tmp_path / "in.a3m").write_text(f">q\n{UBIQUITIN}\n>h\n--LWVRaa{UBIQUITIN[6:]}\n")
    files = "-o", tmp_path / "q.ss2", "--distances", tmp_path / "d.npy", "--plot", tmp_path / "p.png"
    (helped,) = json.loads(kb("predict", tmp_path / "in.a3m", "--json", *files).stdout)
    assert helped["alignment_depth"] == 2
    assert helped["b_factor"] != first["b_factor"]
    assert read_secondary_structure(tmp_path / "q.ss2").sequence == UBIQUITIN
    coil_helix_strand = np.loadtxt(tmp_path / "q.ss2", usecols=(3, 4, 5))
    np.testing.assert_allclose(
        np.roll(coil_helix_strand, -1, axis=1), helped["state_probabilities"], atol=1e-3
    )
    assert np.load(tmp_path / "d.npy").shape == (76, 76)

    tagged = kb("predict", "--sequence", "HHHHHH" + UBIQUITIN, "--alignment", tmp_path / "in.a3m")
    assert len(tagged.stdout.splitlines()) == 83
    other = kb("predict", "--sequence", "W" * 50, "--alignment", tmp_path / "in.a3m", status=1)
    assert "not the alignment's query" in other.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "FASTA file or --sequence"),
        (["--sequence", "AC?D"], 1, "position 3"),
        (["--sequence", "ACD", "--epochs", "3"], 2, "needs --train"),
        (["--sequence", "ACD", "--weights", VILLIN], 1, "not a file of weights"),
        (["--sequence", "ACD", "-o", "out.xyz"], 1, ".tsv"),
        (["--train", "w.npz"], 1, "kb ingest"),
    ],
)
def test_mistakes_are_named(kb, arguments, status, message):
    assert message in kb("predict", *arguments, status=status).stderr


def test_structure_profiles_match_their_definitions():
    xyz = lattice((5, 4, 3))
    b_factor = np.random.default_rng(0).uniform(5, 50, 60)
    result = analyze_profiles(replace(trace_of(xyz, A="IR" * 20, B="G" * 20), b_factor=b_factor))
    contacts, index = kirchhoff(xyz, 7.3) < 0, np.arange(60)
    separation = np.abs(index - index[:, None]) * (index // 40 == index[:, None] // 40)
    centred = xyz - xyz.mean(axis=0)
    expected = {
        "gnm": np.diag(np.linalg.pinv(kirchhoff(xyz, 7.3), 1e-10)),
        "r2": (centred**2).sum(axis=1),
        "pc1": np.abs(centred @ np.linalg.svd(centred)[2][0]),
        "contact_number": contacts.sum(axis=1),
        "weighted_contact_number": ((cdist(xyz, xyz) + np.diag([np.inf] * 60)) ** -2).sum(axis=1),
        "contact_eigenvector": np.abs(np.linalg.eigh(contacts * 1.0)[1][:, -1]),
        "contact_order": (contacts * separation * (separation > 2)).sum(axis=1)
        / np.where(index < 40, 40, 20),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(np.abs(result.profiles[name]), values, atol=1e-7, err_msg=name)
    assert result.profiles["hydrophobicity"][:2].tolist() == [4.5, -4.5]
    inverse = np.corrcoef(b_factor, 1 / expected["contact_number"])[0, 1]
    assert result.correlations["b_factor"]["1/contact_number"] == pytest.approx(inverse)


def test_survey_averages_over_chains_and_skips_constant_profiles():
    single = analyze_profiles(VILLIN)
    b_factor = np.tile(single.profiles["r2"][:, None], 14)
    chains = [
        CHAIN,
        replace(CHAIN, b_factor=b_factor),
        replace(CHAIN, b_factor=-b_factor, linked=~CHAIN.linked),
    ]
    survey = survey_profiles(stored(chains), jobs=1)
    assert survey.correlations["gnm"]["r2"] == pytest.approx(single.correlations["gnm"]["r2"], abs=1e-5)
    assert survey.correlations["b_factor"]["r2"] == pytest.approx(0, abs=1e-5)
    assert survey_profiles(stored(chains), unbroken=True).correlations["b_factor"]["r2"] == pytest.approx(1)


def test_profiles_command_on_a_file_and_on_a_database(kb, tmp_path):
    single = json.loads(kb("analyze", "profiles", VILLIN, "--json", "--plot", tmp_path / "p.png").stdout)
    assert single["correlations"]["b_factor"]["r2"] is None
    assert "kb ingest" in kb("analyze", "profiles", status=1).stderr
    (tmp_path / "index.tsv").write_text("file\tpdb_id\tmethod\tresolution\ntest.pdb\t1abc\tX-RAY\t1.5\n")
    kb("--db", tmp_path / "kb.sqlite", "ingest", VILLIN, "--index", tmp_path / "index.tsv")
    command = "--db", tmp_path / "kb.sqlite", "analyze", "profiles"
    survey = json.loads(kb(*command, "--json", "--plot", tmp_path / "s.png").stdout)
    assert survey["correlations"]["gnm"]["r2"] == pytest.approx(single["correlations"]["gnm"]["r2"], abs=1e-3)
    assert "distance error from 5 terms" in kb(*command).stdout
