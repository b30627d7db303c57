"""Generalised distance geometry: positions and radii from distance bounds."""
