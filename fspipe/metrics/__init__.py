"""Metrics: how predictions are scored. Higher is always better."""
