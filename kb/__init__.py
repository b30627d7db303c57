"""Distance and contact statistics from X-ray structures, and the methods that use them.

The names below are the Python interface. Each is imported when first used, so that commands start quickly.
"""

import importlib
import os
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
    "kb.tasks.score": "score",
    "kb.tasks.refine": "refine_nmr",
    "kb.tasks.refine_model": "refine_model",
    "kb.tasks.validate": "validate validate_models",
    "kb.tasks.export": "Scope export_bounds export_potentials",
    "kb.tasks.contacts": "ContactOptions predict_contacts predict_contact_files",
    "kb.tasks.contacts_maps": "rebalance_contacts evaluate_contacts contact_laws contact_potential",
    "kb.tasks.contacts_training": "train_contact_model",
    "kb.tasks.buildup": "build_up build_up_from_structure",
    "kb.tasks.analyze": "analyze_matrix analyze_spectrum analyze_gnm analyze_anm",
    "kb.tasks.analyze_profiles": "analyze_profiles survey_profiles",
    "kb.tasks.analyze_pca": "analyze_pca",
    "kb.tasks.fold": "fold",
    "kb.tasks.fold_inputs": "FoldInputs",
    "kb.tasks.fold_ranking": "rank_decoys fold_topologies",
    "kb.tasks.predict": "predict predict_sequence",
    "kb.tasks.predict_training": "train_predictor",
    "loaders.download": "download",
    "loaders.ingest": "ingest",
    "loaders.maintenance": "remove recull upgrade verify",
    "loaders.sync": "sync",
    "loaders.transfer": "dump restore snapshot",
}
_HOME = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOME)


def _provide_kernel_cache() -> None:
    """Numba caches beside the code or in the user's cache folder, and fails if it can write to neither."""
    places = __path__[0], os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~")  # noqa: PTH111
    if "NUMBA_CACHE_DIR" not in os.environ and not any(os.access(place, os.W_OK) for place in places):
        import atexit
        import shutil
        import tempfile

        os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="kb-kernels-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'kb' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOME[name]), name)


def __dir__() -> list[str]:
    return __all__


_provide_kernel_cache()
