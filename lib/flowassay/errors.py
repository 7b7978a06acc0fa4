"""The one exception that users are meant to see, help with wording it, and which errors an input causes."""

import difflib
import json
import re
from collections.abc import Collection, Iterable

_NOT_THE_INPUT = re.compile(
    r"^(Authentication|NotFound|Setup|Connection)Error|^NotSent|rate.?limit|per min|\b[TR]PM\b|quota|overloaded"
    r"|your (account|access|api.key)|temporar|unavailable|try again later|timed? ?out|\b(code|status|HTTP)\W*50[234]\b",
    re.I,
)
_INPUT_ERRORS = {
    "ContextWindowExceededError": re.compile(
        r"ContextWindowExceeded|^TooLong|context.?(length|window|size|limit|overflow)|maximum (model|prompt) length"
        r"|(prompt|input|request|message|payload|entity)\b[\w ]{0,30} too[ _](long|large|big)|too many (input )?tokens"
        r"|(input|prompt) (token count|tokens|length).{0,40}(exceed|limit)|range of input length"
        r"|exceeds? (the )?(model's )?max(imum)? (number of )?(input )?tokens|string_above_max_length",
        re.I,
    ),
    "ContentPolicyViolationError": re.compile(
        r"content.?(management )?(policy|filter)|ResponsibleAIPolicy|inappropriate content|data.?inspection.?failed"
        r"|prohibited.content|content exists risk|usage polic|safety (system|filter|setting)|(was|been) flagged",
        re.I,
    ),
    "MalformedCall": re.compile(
        r"MalformedCall|malformed.(function|tool).call|tool_use_failed|json_validate_failed"
        r"|failed to (call a function|generate json|parse tool call)|error parsing tool call",
        re.I,
    ),
}


class InputError(Exception):
    """Something the user can fix. The message names the file and the place."""

    def _render_traceback_(self) -> list[str]:
        """IPython's hook: a notebook shows the message alone."""
        return [str(self)]


class Malformed(InputError):
    """A file is not valid JSON or YAML."""


def input_error(message: str) -> str | None:
    """Name the error if this input will always cause it in this arm, or give None for an outage.

    Such an error is the arm's failure. Each name is itself recognized, so it can stand in for the message.
    """
    if _NOT_THE_INPUT.search(message):
        return None
    return next((name for name, pattern in _INPUT_ERRORS.items() if pattern.search(message)), None)


def closest(word: str, known: Iterable[str]) -> str | None:
    by_folded = {name.casefold(): name for name in known}
    folded = word[:100].casefold()
    close = difflib.get_close_matches(folded, by_folded, n=1)
    close = close or [name for name in by_folded if len(folded) > 3 and folded in name]
    return by_folded[close[0]] if close else None


def suggest(word: object, known: Iterable[str]) -> str:
    """Write a sentence with the nearest known name, or else the list of them."""
    names = list(known)
    if match := closest(str(word), names):
        return f"Did you mean {quote(match)}?"
    if not names:
        return ""
    return f"Choose from: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."


def refuse_unknown(name: object, known: Collection[str], message: str) -> None:
    """Raise InputError with the message and a suggestion, unless the name is among the known ones."""
    if name not in known:
        raise InputError(f"{message} {suggest(name, known)}")


def quote(value: object, limit: int = 80) -> str:
    """Write a value as JSON, short enough for a message."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= limit else text[: limit - 1] + "…"
