"""Validated settings to a tracked run."""
