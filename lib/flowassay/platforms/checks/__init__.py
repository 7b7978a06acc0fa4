"""Static checks. Each is a small function from the graph to findings."""
