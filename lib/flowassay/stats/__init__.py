"""Statistics as pure functions. The unit of evidence is the cluster, never the trial."""

ALPHA = 0.05
