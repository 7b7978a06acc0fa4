"""The workflow kind: reading, checking, running and scoring generated workflows."""
