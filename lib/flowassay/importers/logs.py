"""What the logs of other evaluation tools have in common."""

from collections.abc import Mapping
from typing import Any

from flowassay.records import Trial
from flowassay.sheets import cell_text, column_key

LONGEST_TAG = 80
# A tool's own message can hold a provider's whole reply, and with it a key.
FAILED = "The tool that wrote the log recorded an error here."


def tags_of(metadata: Mapping[str, Any] | None) -> dict[str, str]:
    return {
        column_key(key): cell_text(value)
        for key, value in (metadata or {}).items()
        if isinstance(value, str | int)
        and not key.startswith("_")
        and 0 < len(cell_text(value)) <= LONGEST_TAG
    }


def without_copies(trials: list[tuple[Trial, bool]]) -> tuple[list[Trial], str]:
    """Drops replies that came from a cache, since they may be copies of one another or of a fresh one.

    Where a case has no fresh reply, the first cached one stands for the call that filled the cache.
    Which stay never depends on what they say, so the rate stays unbiased.
    """
    covered = {trial.key[:2] for trial, cached in trials if not cached and not trial.failed}
    kept = []
    for trial, cached in trials:
        if not cached or trial.key[:2] not in covered:
            kept.append(trial)
        if cached:
            covered.add(trial.key[:2])
    dropped = len(trials) - len(kept)
    return kept, f"Cached replies are not new evidence, so {dropped:,} were left out." if dropped else ""
