"""Bringing in trials that were made elsewhere. One file reads each format."""
