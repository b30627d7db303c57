"""Readers of NMR restraint files."""
