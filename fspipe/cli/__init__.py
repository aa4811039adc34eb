"""The fspipe command."""
