"""Models: what the user named, as an estimator with its input."""
