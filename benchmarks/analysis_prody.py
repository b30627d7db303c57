"""ProDy's side of analysis_modes.py and analysis_pca.py, run by the Python that $PRODY_PYTHON names.

Usage: analysis_prody.py IN.npy OUT.npz (gnm|anm) SETTING REPEATS, or IN.npy OUT.npz pca
"""

import sys
import time

import numpy as np
import prody

prody.LOGGER.verbosity = "none"
source, target, model, *rest = sys.argv[1:]
xyz = np.load(source)


def network(setting):
    found = prody.GNM() if model == "gnm" else prody.ANM()
    options = {} if setting == "default" else {"sparse": "sparse" in setting, "kdtree": "kdtree" in setting}
    (found.buildKirchhoff if model == "gnm" else found.buildHessian)(xyz, **options)
    found.calcModes(20)
    return found


def components():
    ensemble = prody.Ensemble()
    ensemble.setCoords(xyz[0])
    ensemble.addCoordset(xyz.copy())
    ensemble.iterpose(rmsd=1e-6)
    found = prody.PCA()
    found.buildCovariance(ensemble)
    found.calcModes(20)
    return found


seconds = []
for _ in range(int(rest[1]) if rest else 1):
    start = time.process_time()
    result = network(rest[0]) if rest else components()
    seconds.append(time.process_time() - start)
np.savez(target, seconds=min(seconds), values=result.getEigvals(), vectors=result.getEigvecs().T)
