"""Subset search, knowing nothing of data or models."""
