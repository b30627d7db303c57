"""Distance and contact statistics from X-ray structures, and the methods that use them.

The names below are the Python interface. Each is imported when first used, so that commands start quickly.
"""

import importlib
from typing import Any

_MODULES = {
    "kb.errors": "KbError InputError StoreError",
    "kb.formats.coordinate_writer": "write_models",
    "kb.formats.coordinates": "read_structure read_models",
    "kb.formats.sequences": "protein_of_sequence",
    "kb.parallel": "on_cluster",
    "kb.store.knowledge_base": "KnowledgeBase",
    "kb.structure.atoms": "Structure",
    "kb.structure.similarity": "compare",
    "kb.structure.topology": "complete_structure",
    "kb.tasks.restraints": "load_restraints read_start",
    "kb.tasks.validate": "validate validate_models",
    "kb.tasks.export": "Scope export_bounds export_potentials",
    "loaders.download": "download",
    "loaders.ingest": "ingest",
    "loaders.maintenance": "remove recull upgrade verify",
    "loaders.sync": "sync",
    "loaders.transfer": "dump restore snapshot",
}
_HOME = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'kb' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOME[name]), name)


def __dir__() -> list[str]:
    return __all__
