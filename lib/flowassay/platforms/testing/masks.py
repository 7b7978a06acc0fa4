"""Masks, which stand for a secret in what a test expects, so that the test need not hold it."""

import hashlib
import re
from typing import Any

from flowassay.platforms.testing.values import address, as_text

MASK = re.compile(r"\[(?:hidden(?:-[0-9a-f]{4})?|key)\]")
_HARD_TO_GUESS = re.compile(r"(?s)(?=.*\d)(?=.*[A-Za-z]).{16,}")


def mask(secret: str) -> str:
    """Give a secret's mask. That of a long one ends in 16 bits of its digest, which show when it has changed."""
    if MASK.fullmatch(secret):
        return secret
    if not _HARD_TO_GUESS.fullmatch(secret):
        return "[hidden]"
    return f"[hidden-{hashlib.sha256(secret.encode(errors='replace')).hexdigest()[:4]}]"


def stands_for(masked: Any, value: Any) -> bool:
    """Tell whether a text has masks, and is the value with secrets in their places."""
    if not isinstance(masked, str) or not (masks := MASK.findall(masked)):
        return False
    (first, *parts), text = MASK.split(masked), as_text(value)
    if not (text.startswith(first) and text.endswith(parts[-1])):
        return False
    start, last = len(first), len(text) - len(parts[-1])
    for number, (each, after) in enumerate(zip(masks, parts, strict=True), 1):
        end = last if number == len(masks) else text.find(after, start + 1, last)
        if end <= start or ("-" in each and mask(text[start:end]) != each):
            return False
        start = end + len(after)
    return True


def same_target(expected: str, actual: str) -> bool:
    return address(expected) == address(actual) or stands_for(expected, actual)
