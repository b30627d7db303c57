"""Writes results.npz. Run it with a Python that has ProDy (2.6.1 made the committed file)."""

from pathlib import Path

import numpy as np
import prody

rng = np.random.default_rng(0)
grid = np.stack(np.meshgrid(range(9), range(5), range(4)), axis=-1).reshape(-1, 3)
xyz = (5.0 * grid + rng.normal(0, 0.8, grid.shape)).round(3)
results = {"xyz": xyz}

for name, model in {"gnm": prody.GNM(), "anm": prody.ANM()}.items():
    (model.buildKirchhoff if name == "gnm" else model.buildHessian)(xyz)
    model.calcModes(6)
    results[f"{name}_eigenvalues"] = model.getEigvals()
    results[f"{name}_vectors"] = model.getEigvecs().T
    results[f"{name}_fluctuations"] = prody.calcSqFlucts(model)
    results[f"{name}_collectivity"] = prody.calcCollectivity(model)
    results[f"{name}_correlations"] = prody.calcCrossCorr(model)[::45]

conformers = (xyz[:30] + rng.normal(0, 1, (12, 30, 3)) * np.linspace(0.2, 2, 30)[:, None]).round(3)
ensemble = prody.Ensemble()
ensemble.setCoords(conformers[0])
ensemble.addCoordset(conformers.copy())
ensemble.iterpose(rmsd=1e-9)
pca = prody.PCA()
pca.buildCovariance(ensemble)
pca.calcModes(5)
results |= {"conformers": conformers, "pca_variances": pca.getEigvals(), "pca_vectors": pca.getEigvecs().T}
results["pca_rmsf"] = ensemble.getRMSFs()

np.savez_compressed(Path(__file__).with_name("results.npz"), **results)
