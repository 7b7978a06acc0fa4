"""Presenting results in notebooks and in the report: words, HTML and plots."""
