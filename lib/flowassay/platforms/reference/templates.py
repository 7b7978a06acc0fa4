"""The reference platform's `{{node.field}}` syntax, and its dates."""

import re
from functools import lru_cache

DATE = re.compile(r"\d{4}-\d\d-\d\d")
BRACES = re.compile(r"\{\{([^{}]*)\}\}")
_PATH = re.compile(r"[\w\- ]+(?:\.[\w\- ]+)+")


@lru_cache(maxsize=4096)
def parse_path(inside: str) -> tuple[str, ...] | None:
    """Split node.field… into its steps, or give None. `rows[0].name` is the same as `rows.0.name`."""
    dotted = re.sub(r"""\[["']?([\w\- ]+)["']?\]""", r".\1", inside.strip())
    return tuple(step.strip() for step in dotted.split(".")) if _PATH.fullmatch(dotted) else None


def whole_path(value: object) -> tuple[str, ...] | None:
    """Give the steps, if the value is one reference and nothing else."""
    match = BRACES.fullmatch(value.strip()) if isinstance(value, str) else None
    return parse_path(match[1]) if match else None
