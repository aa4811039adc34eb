"""Findings that a user should know before trusting a score."""
