"""Permutation tests of the score."""
