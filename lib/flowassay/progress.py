"""Showing how far long work has come: a bar for someone who watches, and a few lines for a log."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

# Work that ends sooner shows nothing.
BAR_AFTER_SECONDS, LINE_AFTER_SECONDS = 1, 10


class _Lines(tqdm):
    """Writes whole lines, each after twice as long a wait as the one before."""

    monitor_interval = 0

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:
            print(self, file=self.fp, flush=True)
            self.mininterval *= 2
        return False


def progress(items: Iterable[Any] | None, doing: str, unit: str, total: int | None = None) -> tqdm:
    """Give the items back, showing progress on standard error. With None, call the result's `update`."""
    options = {"desc": doing, "total": total, "unit": f" {unit}", "leave": False}
    if sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel"):
        return tqdm(items, delay=BAR_AFTER_SECONDS, **options)
    is_counted = total or hasattr(items, "__len__")
    line = (
        "{desc}: {n:,} of {total:,}{unit} in {elapsed}" if is_counted else "{desc}: {n:,}{unit} in {elapsed}"
    )
    wait = LINE_AFTER_SECONDS
    return _Lines(items, delay=wait, mininterval=wait, miniters=1, bar_format=line, position=0, **options)
