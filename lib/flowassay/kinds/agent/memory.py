"""What an agent is shown of the earlier turns."""

import json
import math
import re
from typing import Literal

from msgspec.structs import replace

from flowassay.records import Messages, Step
from flowassay.targets.model.embedding import EmbeddingEndpoint
from flowassay.targets.target import Ask, Request

Memory = Literal["full", "last", "facts", "vector"]
NEAREST_FACTS = 3
_SENTENCE = re.compile(r"[^。！？\n]+?(?:[.!?](?=\s|$)|[。！？]|$)", re.MULTILINE)


def statements(texts: list[str]) -> list[str]:
    """Pick the sentences that ask nothing."""
    sentences = (sentence.strip() for text in texts for sentence in _SENTENCE.findall(text))
    return [each for each in sentences if each and not each.endswith(("?", "？"))]


def stated_facts(texts: list[str]) -> list[str]:
    """Pick the sentences that hold a figure, an id or an address, and ask nothing."""
    return [each for each in statements(texts) if re.search(r"[\d@]", each)]


class Conversation:
    """One trial's turns so far, and what the agent remembers of them. It may start from a chat's `messages`."""

    def __init__(
        self, messages: Messages, memory: Memory, kept: int, embedder: EmbeddingEndpoint | None = None
    ) -> None:
        self.memory, self.kept, self.embedder = memory, kept, embedder
        self.instructions = [each["content"] for each in messages if each["role"] == "system"]
        self.turns: list[Messages] = []
        self._vectors: dict[str, list[float]] = {}
        for message in (each for each in messages if each["role"] != "system"):
            if message["role"] == "user" or not self.turns:
                self.turns.append([])
            self.turns[-1].append(message)

    async def recalled(self, system: str, question: str, ask: Ask) -> tuple[Messages, list[Step]]:
        """Give the messages that come before the user's `question`, and the calls that it took to choose them."""
        cut = 0 if self.memory == "full" else max(0, len(self.turns) - self.kept)
        said = [turn[0]["content"] for turn in self.turns[:cut] if turn[0]["role"] == "user"]
        facts, steps = stated_facts(said) if self.memory == "facts" else [], list[Step]()
        if self.memory == "vector":
            # A statement that is made again counts once, in its latest place.
            distinct = list(dict.fromkeys(reversed(statements(said))))[::-1]
            facts, steps = await self._nearest(distinct, question, ask)
        system = "\n\n".join(filter(None, [system, *self.instructions]))
        if facts:
            system += "\n\nEarlier the user said:\n" + "\n".join(f"- {fact}" for fact in facts)
        kept = (message for turn in self.turns[cut:] for message in turn)
        return [{"role": "system", "content": system}, *kept], steps

    async def _nearest(self, facts: list[str], question: str, ask: Ask) -> tuple[list[str], list[Step]]:
        """The facts stay in the order in which they were said, so that a correction follows what it corrects."""
        if len(facts) <= NEAREST_FACTS or not question.strip():
            return facts[-NEAREST_FACTS:], []
        assert self.embedder
        steps = []
        if new := [text for text in dict.fromkeys([question, *facts]) if text not in self._vectors]:
            step = await ask(self.embedder, Request(new))
            steps.append(replace(step, role="plan", reply=None))
            if step.error:
                return [], steps
            self._vectors.update(zip(new, map(_unit, json.loads(step.reply or "")), strict=True))
        # Between vectors of length 1, the nearest is the one with the greatest cosine.
        ranked = sorted(facts, key=lambda fact: math.dist(self._vectors[fact], self._vectors[question]))
        return [fact for fact in facts if fact in ranked[:NEAREST_FACTS]], steps


def _unit(vector: list[float]) -> list[float]:
    length = math.hypot(*vector)
    return [each / length for each in vector]
