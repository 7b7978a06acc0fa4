"""The repair loop, the contracts that it enforces, and the tool loop."""
