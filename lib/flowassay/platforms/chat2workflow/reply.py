"""The benchmark's form of reply: two sections of prose, and then the workflow between tags."""

import re

from flowassay.inputs.jsontext import MAX_ANSWER_CHARS, Found, find_json, without_reasoning

MOST_OPENINGS = 20
_OPENS = re.compile(r"<workflow>(?=\s*+(?:```\w*+\s*+)?\{)")


def find_tagged(answer: str) -> Found | None:
    """Read the JSON in the last workflow tags, as that is all that the benchmark records of a workflow."""
    openings = list(_OPENS.finditer(answer)) if len(answer) <= MAX_ANSWER_CHARS else []
    for opening in reversed(openings[-MOST_OPENINGS:]):
        text = find_json(answer[opening.end() :], first=True).text.rstrip()
        if '"nodes_info"' in text:
            return find_json(text) if without_reasoning(answer[: opening.end()]) else None
    return None
