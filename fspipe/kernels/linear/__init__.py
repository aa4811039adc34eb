"""Least squares, logistic regression and penalty paths."""
