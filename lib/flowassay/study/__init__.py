"""The study file, its arms and its cases."""
