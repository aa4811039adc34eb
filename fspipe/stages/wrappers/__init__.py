"""Stages that select by fitting a model many times."""
