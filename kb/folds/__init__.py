"""From contacts to folds: element packing, lattices, enumeration, model building and ranking."""
