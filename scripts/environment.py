"""Sets up `.venv` in the checkout, with nothing but Python to start from."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(*command: str | Path) -> None:
    """Run a command in the checkout, and stop if it fails."""
    if status := subprocess.call([str(word) for word in command], cwd=ROOT):
        sys.exit(status)


def install(extras: str = "") -> None:
    """Install the checkout in editable form, unless that was done since pyproject.toml last changed."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("protein-kb needs Python 3.11 or newer.")
    done = ROOT / ".venv" / f"installed{extras}"
    if done.exists() and done.stat().st_mtime > (ROOT / "pyproject.toml").stat().st_mtime:
        return
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
    print("Installing protein-kb into .venv ...", flush=True)
    uv = shutil.which("uv")
    installer = (
        [uv, "pip", "install", "--python", str(PYTHON)] if uv else [str(PYTHON), "-m", "pip", "install"]
    )
    run(*installer, "--quiet", "--editable", f".{extras}")
    done.touch()
