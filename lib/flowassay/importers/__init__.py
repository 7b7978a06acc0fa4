"""Readers of results that were produced elsewhere. Each format has a module with a function `read`."""

FORMATS = ("table", "chat2workflow", "tau-bench", "inspect", "promptfoo", "lm-eval")
