"""The run folder and its durable files."""
