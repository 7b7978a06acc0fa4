"""The agent kind: tool use in a simulated environment with faults, graded by its end state."""
