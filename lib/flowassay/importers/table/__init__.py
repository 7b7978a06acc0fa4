"""Tables of results, long or wide."""
