"""Results and comparisons as figures and HTML."""
