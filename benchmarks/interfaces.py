"""Each feature through Python, the command and HTTP, on a small and a large input, in CPU seconds.

    python benchmarks/interfaces.py [--first] [FEATURE...]

`--first` adds the first command after an installation, which compiles the feature's kernels. HTTP is timed by
the clock, on a request that the service has not cached.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import KB, data_folder, timed

import kb

sys.path.append(str(Path(__file__).parents[1] / "tests/service"))
from running_service import running

KNOWLEDGE = kb.KnowledgeBase("bundled")
PROTEINS = data_folder("named") / "1pgb.pdb", data_folder("chains-test") / "3rpp.pdb.gz"
FAMILIES = [data_folder("families") / name / "alignment.fasta" for name in ("hs_Ribosomal_L30", "PF00072")]
NMR = [
    (data_folder("nmr") / case / models, data_folder("nmr") / case / restraints)
    for case, models, restraints in (("2gb1", "2gb1.pdb", "protG_noe.tbl"), ("2kcu", "2kcu.pdb", "2kcu.mr"))
]
MODELS = [data_folder("models") / case / "start.pdb" for case in ("casp12_T0865D1", "casp12_T0860D1")]

# By feature: its inputs, and for one of them the command's words, the Python call and the HTTP request.
FEATURES = {
    "query": (
        ["ALA:CA"],
        lambda atom: ["query", atom, "TRP:CB", "--via", "GLY"],
        lambda atom: KNOWLEDGE.query(atom, "TRP:CB", via="GLY"),
        lambda client, atom, k: client.get(f"/api/v1/distribution?first={atom}&second=TRP:CB&via=GLY&k={k}"),
    ),
    "export-bounds": (
        PROTEINS,
        lambda path: ["export", "bounds", path, "-o", "out.tbl"],
        lambda path: kb.export_bounds(path, "out.tbl", KNOWLEDGE).write(),
        lambda client, path, _: client.post("/api/v1/bounds?format=cns", content=path.read_bytes()),
    ),
    "export-potentials": (
        PROTEINS,
        lambda path: ["export", "potentials", path, "-o", "out.tbl"],
        lambda path: kb.export_potentials(path, "out.tbl", KNOWLEDGE).write(),
        lambda client, path, _: client.post("/api/v1/potentials?format=cns", content=path.read_bytes()),
    ),
    "validate": (
        NMR,
        lambda case: ["validate", case[0], "-r", case[1]],
        lambda case: kb.validate(case[0], KNOWLEDGE, restraints=[case[1]]),
    ),
    "refine-nmr": (
        NMR,
        lambda case: ["refine", case[0], "-r", case[1], "--models", "1", "-o", "out.pdb"],
        lambda case: kb.refine_nmr(case[0], [case[1]], KNOWLEDGE, models=1, output="out.pdb"),
    ),
    "refine-model": (
        MODELS,
        lambda path: ["refine", path, "-o", "out.pdb"],
        lambda path: kb.refine_model(path, KNOWLEDGE, output="out.pdb"),
    ),
    "score": (
        [PROTEINS[0], data_folder("decoys") / "casp12/T0920D1/models"],
        lambda path: ["score", path],
        lambda path: kb.score([path], KNOWLEDGE),
    ),
    "buildup": (
        PROTEINS,
        lambda path: ["buildup", "--from-structure", path, "-o", "out.tsv"],
        lambda path: kb.build_up_from_structure(path).write("out.tsv"),
    ),
    "contacts": (
        FAMILIES,
        lambda path: ["contacts", "predict", path, "-o", "out.rr"],
        lambda path: kb.predict_contacts(path, KNOWLEDGE),
    ),
    "fold": (
        FAMILIES[:1],
        lambda path: ["fold", path, "--force", "-o", "folds"],
        lambda path: kb.fold(path, KNOWLEDGE, force=True, output="folds"),
    ),
    "anm": (PROTEINS, lambda path: ["analyze", "anm", path], kb.analyze_anm),
    "pca": (
        [NMR[1][0], data_folder("ensembles") / "hiv1_protease_xray"],
        lambda path: ["analyze", "pca", path],
        lambda path: kb.analyze_pca([path]),
    ),
    "predict": (
        FAMILIES,
        lambda path: ["predict", "--alignment", path],
        lambda path: kb.predict(alignment=path),
    ),
}


def seconds(call, *arguments, clock="cpu", **options):
    with timed() as used:
        call(*arguments, **options)
    return getattr(used, clock)


def command(words, **settings):
    subprocess.run(
        [*KB, "--db", "bundled", *words], check=True, capture_output=True, env=os.environ | settings
    )


def measure(client, name, first):
    inputs, words, call, *request = FEATURES[name]
    call(inputs[0])
    for size, given in zip(("small", "large"), inputs, strict=False):
        times = {"Python": seconds(call, given), "command": seconds(command, words(given))}
        if first and size == "small":
            times["first command"] = seconds(command, words(given), NUMBA_CACHE_DIR=tempfile.mkdtemp(dir="."))
        for ask in request:
            ask(client, inputs[0], 1).raise_for_status()
            times["HTTP"] = seconds(lambda: ask(client, given, 2).raise_for_status(), clock="wall")  # noqa: B023
        print(
            f"{name:18} {size}  " + "  ".join(f"{way} {time:.3g}" for way, time in times.items()), flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("features", nargs="*", help=", ".join(FEATURES))
    parser.add_argument("--first", action="store_true")
    options = parser.parse_args()
    serve = [*KB, "--db", "bundled", "serve", "--port", "0", "--time-limit", "120"]
    with tempfile.TemporaryDirectory() as folder, running(serve) as service:
        os.chdir(folder)
        for feature in options.features or FEATURES:
            measure(service, feature, options.first)
