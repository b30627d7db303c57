"""Which statistics a result came from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Status:
    """A set at one moment."""

    source: str
    """`bundled`, a file name, or a URL without its password."""
    set_name: str
    entries: int
    chains: int
    """The representatives, which alone are counted."""
    residues: int
    """Residues of the representatives."""
    stored_chains: int
    checksum: str
    """Of the counts alone: equal for equal statistics, however and wherever they were loaded."""
    max_resolution: float
    max_r_free: float | None
    max_identity: float

    def __str__(self) -> str:
        return (
            f"{self.source}, set {self.set_name}: {self.chains:,} chains, {self.residues:,} residues, "
            f"checksum {self.checksum}"
        )
