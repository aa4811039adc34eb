"""Sums and counts over columns."""
