"""Finding rows that belong together where the user declared no groups."""
