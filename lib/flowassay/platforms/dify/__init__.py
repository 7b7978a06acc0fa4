"""Dify: its export, its rules, and the checks on the scripts inside its nodes."""
