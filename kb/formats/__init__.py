"""File formats: one module for each."""

COORDINATE_EXTENSIONS = (".pdb", ".ent", ".cif", ".mmcif")
