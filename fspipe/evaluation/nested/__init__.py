"""The outer folds, and what their held-out rows tell."""
