"""The validated table, its target, and its encoding."""
