"""Stages that read a selection off one fitted model."""
