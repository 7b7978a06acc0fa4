"""The checks that platforms share. Each is a small function from the graph to findings."""
