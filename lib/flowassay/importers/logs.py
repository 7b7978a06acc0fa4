"""What the logs of other evaluation tools have in common."""

from collections.abc import Mapping
from typing import Any

from flowassay.inputs.sheets import cell_text, column_key

LONGEST_TAG = 80


def tags_of(metadata: Mapping[str, Any] | None) -> dict[str, str]:
    return {
        column_key(key): cell_text(value)
        for key, value in (metadata or {}).items()
        if isinstance(value, str | int)
        and not key.startswith("_")
        and 0 < len(cell_text(value)) <= LONGEST_TAG
    }
