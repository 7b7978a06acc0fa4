"""Values in a test: how they are spelled and compared, and the ways in which a node can fail."""

import json
import math
import re
from typing import Any
from urllib.parse import parse_qsl, unquote

from flowassay.inputs.jsontext import tidy
from flowassay.platforms.graph import type_of_value


class WorkflowFault(Exception):
    """A mistake in the workflow. No error branch catches it."""


class NodeFailure(Exception):
    """A failure that the node's error branch is there to catch. A web service gives it as this `status`."""

    def __init__(self, reason: str, status: int = 400) -> None:
        super().__init__(reason)
        self.status = status


class Outage(NodeFailure):
    """A failure that the test asked for."""


class Unserved(Exception):
    """A call that no stand-in can answer. It makes the test inconclusive."""


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(tidy(value), ensure_ascii=False)


def address(target: Any) -> str:
    """Give one spelling for a recipient, table or URL. Letter case counts only after a URL's host."""
    text = unquote(as_text(target)).strip().lstrip("#@")
    origin = re.match(r"(?i)https?://[^/?]*", text)
    caseless = origin.end() if origin else len(text)
    path, _, query = (text[:caseless].casefold() + text[caseless:]).partition("?")
    pairs = "&".join(f"{key}={value}" for key, value in sorted(parse_qsl(query, keep_blank_values=True)))
    return path.strip("/") + (f"?{pairs}" if pairs else "")


def same(first: Any, second: Any) -> bool:
    """Compare two values, so that 1, "1" and true all differ, and 0.1 + 0.2 is 0.3."""
    if type_of_value(first) != type_of_value(second):
        return False
    if type_of_value(first) == "number":
        return math.isclose(first, second, rel_tol=1e-12, abs_tol=1e-9)
    return bool(first == second)
