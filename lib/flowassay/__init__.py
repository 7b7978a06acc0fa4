"""Compare language models on structured work: sample, score, test and write up."""

__version__ = "0.1.0"
