"""Readers of results that were produced elsewhere. Each format but `table` has a module in `logs`."""

FORMATS = ("table", "chat2workflow", "tau-bench", "inspect", "promptfoo", "lm-eval")
