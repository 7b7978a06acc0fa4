"""Showing how far long work has come: a bar for someone who watches, and a few lines for a log."""

import sys
from collections.abc import Iterable, Iterator, Sized
from time import monotonic
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

# Work that ends sooner shows nothing.
BAR_AFTER_SECONDS, LINE_AFTER_SECONDS = 1, 10
LONGEST_SILENCE_SECONDS = 600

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


def progress_bar(doing: str, unit: str, total: int, shown: bool = True) -> "tqdm":
    """Make a bar that counts with `update`, for work that ends in any order. A log gets lines in its place."""
    from tqdm import tqdm

    if is_watched():
        return tqdm(None, doing, total, unit=f" {unit}", disable=not shown)
    log = _Log(doing, f"of {total:,} {unit}")

    class Lines(tqdm):
        def display(self, *_: object, **__: object) -> None:
            log.note(self.n)

    return Lines(total=total, leave=False, miniters=1, disable=not shown)


class _Log:
    """Writes a line each time that the work has gone on twice as long, and at least every ten minutes."""

    def __init__(self, doing: str, of: str) -> None:
        self._doing, self._of, self._began, self._due = doing, of, monotonic(), float(LINE_AFTER_SECONDS)

    def note(self, done: int) -> None:
        if (seconds := monotonic() - self._began) >= self._due:
            print(f"{self._doing}: {done:,} {self._of} in {seconds:,.0f} s.", file=sys.stderr, flush=True)
            self._due = seconds + min(seconds, LONGEST_SILENCE_SECONDS)


def _with_lines(items: Iterable[T], doing: str, of: str, slow: bool) -> Iterator[T]:
    log = _Log(doing, of)
    if slow:
        print(f"{doing}: 0 {of}.", file=sys.stderr, flush=True)
    for done, item in enumerate(items, 1):
        yield item
        log.note(done)
