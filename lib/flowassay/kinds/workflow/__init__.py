"""The workflow kind: a model writes a workflow, which is checked and run."""
