"""Stages that judge features without fitting a model."""
