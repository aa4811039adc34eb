"""Nested scores, stability, significance and importances."""
