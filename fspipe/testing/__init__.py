"""Checks for plugin authors."""

from fspipe.testing.contract import check_stage

__all__ = ["check_stage"]
