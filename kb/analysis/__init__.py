"""Distance-matrix spectra, elastic networks, ensemble PCA and profiles from sequence."""
