"""Filling a run with trials, scoring them, and reading the results."""
