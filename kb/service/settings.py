"""What a service serves, and its limits."""

from dataclasses import dataclass

from kb.store.knowledge_base import KnowledgeBase

MAX_URL_BYTES = 16 << 10
MAX_HEAD_BYTES = 64 << 10
MAX_BODY_BYTES = 8 << 20
MAX_UNPACKED_BYTES = 64 << 20
MAX_SEQUENCE_BYTES = 256 << 10
MAX_RESIDUES = 2000
"""Restrained in one download."""
MAX_UPLOADS = 32
MAX_CONNECTIONS = 900
"""Under the usual limit of 1,024 open files."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    db: str | None = None
    set_name: str | None = None
    allow_small: bool = False
    time_limit: float = 30.0
    """Seconds for one piece of work, and again for the wait for its turn."""
    jobs: int = 2
    """Processes for on-demand queries, downloads and contact laws."""
    queue: int = 16
    """Requests that may wait for one of those processes."""

    def open(self) -> KnowledgeBase:
        return KnowledgeBase(self.db, self.set_name, allow_small=self.allow_small, time_limit=self.time_limit)
