"""Calling a model: the client, its failures, limits, budget and keys."""
