"""The kinds of study: what an answer is, and how it is judged."""
