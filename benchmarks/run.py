"""Every benchmark beside its peer: python benchmarks/run.py [NAME...]

Together they take some hours on two cores. One that fails, say for lack of its peer, stops no other.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from common import KB, data_folder

NAMES = (
    *("accuracy", "store", "exports", "scale", "service", "restraints", "validation", "refine", "score"),
    *("refine_models", "buildup", "contacts", "fold", "analysis_profiles", "analysis_modes", "analysis_pca"),
    *("analysis_predict", "interfaces"),
)


def stored_chains(folder):
    db, chains = folder / "kb.sqlite", data_folder("chains")
    load = ["ingest", data_folder("mirror"), chains, "--index", chains / "index.tsv"]
    subprocess.run([*KB, "--db", db, *load], check=True)
    return db


def validated_predictor(folder, excluded):
    """The shipped predictor has seen every superfamily, so one is trained that has not."""
    train = ["predict", "--train", folder / "all.npz", "--validated", folder / "validated.npz"]
    lists = ["--index", data_folder("chains") / "index.tsv", *(["--exclude", excluded] if excluded else [])]
    subprocess.run([*KB, "--db", stored_chains(folder), *train, *lists], check=True)
    return folder / "validated.npz"


def passes(name, folder, excluded):
    print(f"\n== {name}", flush=True)
    inputs = {
        "analysis_profiles": lambda: [stored_chains(folder)],
        "analysis_predict": lambda: [validated_predictor(folder, excluded)],
        "interfaces": lambda: ["--first"],
    }
    script = Path(__file__).with_name(f"{name}.py")
    return subprocess.call([sys.executable, script, *inputs.get(name, list)()]) == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help=", ".join(NAMES))
    parser.add_argument("--exclude", help="the list of entries that no model may learn from")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no benchmark is named {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        failed = [name for name in options.names or NAMES if not passes(name, Path(scratch), options.exclude)]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
