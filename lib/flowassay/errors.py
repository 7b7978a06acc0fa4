"""The one exception that users are meant to see, and help with wording it."""

import difflib
import json
import time
from collections.abc import Collection, Iterable

RUN_ALL_SECONDS = 1


def stops_run_all() -> bool:
    """Wait for the rest of a notebook's cells to reach the kernel, and tell whether a person is running them.

    An error cancels only the cells that have arrived, and a quick one comes while Run All is still sending them.
    They would then draw what the variables held before. Programs such as papermill send one cell at a time.
    """
    from IPython.core.getipython import get_ipython

    request = getattr(get_ipython(), "parent_header", {})
    if is_attended := bool(request.get("content", {}).get("allow_stdin")):
        time.sleep(RUN_ALL_SECONDS)
    return is_attended


class InputError(Exception):
    """Something the user can fix. The message names the file and the place."""

    def _render_traceback_(self) -> list[str]:
        """IPython's hook: a notebook shows the message alone."""
        stops_run_all()
        return [str(self)]


class Malformed(InputError):
    """A file is not valid JSON or YAML."""


def closest(word: str, known: Iterable[str]) -> str | None:
    by_folded = {name.casefold(): name for name in known}
    folded = word[:100].casefold()
    close = difflib.get_close_matches(folded, by_folded, n=1)
    close = close or [name for name in by_folded if len(folded) > 3 and folded in name]
    return by_folded[close[0]] if close else None


def suggest(word: object, known: Iterable[str]) -> str:
    """Write a sentence with the nearest known name, or else the list of them."""
    names = (
        sorted(known) if isinstance(known, set | frozenset) else list(known)
    )  # A set's order differs each time.
    if match := closest(str(word), names):
        return f"Did you mean {quote(match)}?"
    if not names:
        return ""
    return f"Choose from: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."


def refuse_unknown(name: object, known: Collection[str], message: str) -> None:
    """Raise InputError with the message and a suggestion, unless the name is among the known ones."""
    if name not in known:
        raise InputError(f"{message} {suggest(name, known)}")


def one_line(text: str) -> str:
    """Put a space in place of each character that would break a line or command a terminal."""
    return "".join(each if each.isprintable() else " " for each in text)


def quote(value: object, limit: int = 80) -> str:
    """Write a value as JSON, short enough for a message."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= limit else text[: limit - 1] + "…"
