"""Restraint files, recognised by their content, and the matching of their labels to a structure."""
