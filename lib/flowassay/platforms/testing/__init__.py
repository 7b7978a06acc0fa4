"""Testing a workflow on any engine: the tests, the simulated services, and the effects that must match."""
