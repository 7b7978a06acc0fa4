"""What an agent is shown of the earlier turns."""

import re
from typing import Literal

from flowassay.records import Messages

Memory = Literal["full", "last", "facts"]
_SENTENCE = re.compile(r"[^。！？\n]+?(?:[.!?](?=\s|$)|[。！？]|$)", re.MULTILINE)


def stated_facts(texts: list[str]) -> list[str]:
    """Pick the sentences that hold a figure, an id or an address, and ask nothing."""
    sentences = (sentence.strip() for text in texts for sentence in _SENTENCE.findall(text))
    return [each for each in sentences if re.search(r"[\d@]", each) and not each.endswith(("?", "？"))]


def recalled(system: str, turns: list[Messages], memory: Memory, kept: int) -> Messages:
    """Give the messages that come before the user's next one. Each turn starts with the user's message."""
    cut = 0 if memory == "full" else max(0, len(turns) - kept)
    facts = stated_facts([turn[0]["content"] for turn in turns[:cut]]) if memory == "facts" else []
    if facts:
        system += "\n\nEarlier the user said:\n" + "\n".join(f"- {fact}" for fact in facts)
    return [{"role": "system", "content": system}, *(message for turn in turns[cut:] for message in turn)]
