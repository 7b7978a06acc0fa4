"""Showing how far long work has come: a bar for someone who watches, and a few lines for a log."""

import sys
from collections.abc import Iterable, Iterator, Sized
from time import monotonic
from typing import TypeVar

# Work that ends sooner shows nothing.
BAR_AFTER_SECONDS, LINE_AFTER_SECONDS = 1, 10

T = TypeVar("T")


def is_watched() -> bool:
    """Tell whether standard error goes to a terminal or a notebook."""
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")


def progress(
    items: Iterable[T], doing: str, unit: str, total: int | None = None, slow: bool = False
) -> Iterable[T]:
    """Give the items back, and show on standard error how many have been taken.

    If one item can be `slow`, that shows from the start.
    """
    total = len(items) if isinstance(items, Sized) else total
    if not is_watched():
        return _with_lines(items, doing, unit if total is None else f"of {total:,} {unit}", slow)
    from tqdm import tqdm

    pace = {"miniters": 1, "mininterval": 0} if slow else {"delay": BAR_AFTER_SECONDS}
    return tqdm(items, doing, total, leave=False, unit=f" {unit}", **pace)


def _with_lines(items: Iterable[T], doing: str, of: str, slow: bool) -> Iterator[T]:
    """Write a line each time that the work has gone on twice as long."""
    began, due = monotonic(), float(LINE_AFTER_SECONDS)
    if slow:
        print(f"{doing}: 0 {of}.", file=sys.stderr, flush=True)
    for done, item in enumerate(items, 1):
        yield item
        if (seconds := monotonic() - began) >= due:
            print(f"{doing}: {done:,} {of} in {seconds:,.0f} s.", file=sys.stderr, flush=True)
            due = 2 * seconds
