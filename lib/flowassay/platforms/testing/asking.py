"""What the nodes of one run asked of a model, and which of the test's replies they took."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from flowassay.errors import quote
from flowassay.inputs.jsontext import parse_json, strings_in
from flowassay.platforms.testing.fixtures import ModelReply


def fits(reply: ModelReply, prompt: str) -> bool:
    """Tell whether a prompt contains the reply's `when`, as it is or as JSON spells it."""
    return reply.when in prompt or quote(reply.when, 10**6)[1:-1] in prompt


@dataclass(frozen=True)
class Writing:
    """A text that the test gave as a model's reply. Its `prompts` include those behind the replies that they hold."""

    text: str
    prompts: frozenset[str]


def prompts_behind(text: str, writings: Iterable[Writing]) -> frozenset[str]:
    """Give the prompts of the writings that stand in a text, and not only within a longer word."""

    def stands_in(words: str) -> bool:
        before = r"(?:(?<![a-zA-Z0-9])|(?<=\\[nt]))" if words[0].isalnum() and words[0].isascii() else ""
        after = "(?![a-zA-Z0-9])" if words[-1].isalnum() and words[-1].isascii() else ""
        return words in text and bool(re.search(before + re.escape(words) + after, text))

    found = (each for each in writings if stands_in(each.text) or stands_in(quote(each.text, 10**6)[1:-1]))
    return frozenset().union(*(each.prompts for each in found))


@dataclass
class Question:
    """One call to a model. `replies` are the entries of `ai` that fit its prompt, and that its node took."""

    node: str
    prompt: str
    replies: list[ModelReply]


@dataclass
class Asking:
    questions: list[Question] = field(default_factory=list)
    writings: list[Writing] = field(default_factory=list)

    @property
    def heard(self) -> list[ModelReply]:
        return [reply for question in self.questions for reply in question.replies]

    def takes_only(self, is_taken: Callable[[ModelReply], object]) -> None:
        """Say which replies the latest question's node takes. One that has only a `when` suits any node."""
        question = self.questions[-1]
        question.replies = [
            each for each in question.replies if is_taken(each) or each == ModelReply(when=each.when)
        ]

    def wrote(self, text: str) -> str:
        """Note the test's text as the reply to the latest question, and give it back."""
        self.takes_only(lambda each: each.text == text)
        prompt, parts = self.questions[-1].prompt, [text]
        with suppress(ValueError):
            parts += strings_in(parse_json(text))
        prompts = prompts_behind(prompt, self.writings) | {prompt}
        new = (Writing(each.strip(), prompts) for each in parts if each.strip())
        self.writings = list(dict.fromkeys([*self.writings, *new]))
        return text
