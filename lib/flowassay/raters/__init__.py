"""Sheets for people to rate and review answers, and reading them back."""
