"""Folds and permutations on a Dask cluster."""
