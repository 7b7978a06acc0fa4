"""The text kind: labels, short answers and prose."""
