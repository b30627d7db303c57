import pytest
from nmr_samples import villin

from kb.tasks.restraints import load_restraints


@pytest.fixture
def load(tmp_path):
    """Load texts as restraint files, whose names say nothing unless they are given."""

    def run(*texts, structure=None, names=None, **options):
        paths = [tmp_path / name for name in names or [f"file{n}" for n in range(len(texts))]]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_restraints(paths, structure or villin(), **options)

    return run
