"""Workflows as graphs, the checks on them, and a folder for each platform."""
