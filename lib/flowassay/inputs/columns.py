"""A column of a sheet, which holds each spelling once, so that each is stored and read once."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from functools import partial
from itertools import compress, count, repeat
from typing import Any

_NESTED = {dict, list}


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


class Cells(MutableMapping[int, Any]):
    """A column's filled cells, by their rows' numbers. `codes` has each row's place in `spellings`, or 0."""

    def __init__(self, codes: Iterable[int] = (), spellings: list[Any] | None = None) -> None:
        self.codes, self.spellings = array("I", codes), spellings or [None]

    @classmethod
    def empty(cls, size: int) -> "Cells":
        return cls(array("I", [0]) * size)

    def __getitem__(self, number: int) -> Any:
        if code := self.codes[number]:
            return self.spellings[code]
        raise KeyError(number)

    def __setitem__(self, number: int, cell: Any) -> None:
        self.codes[number] = len(self.spellings)
        self.spellings.append(cell)

    def __delitem__(self, number: int) -> None:
        self.codes[number] = 0

    def __contains__(self, number: Any) -> bool:
        return bool(self.codes[number])

    def __iter__(self) -> Iterator[int]:
        return compress(count(), self.codes)

    def __len__(self) -> int:
        return len(self.codes) - self.codes.count(0)

    def __bool__(self) -> bool:
        return any(self.codes)

    def _used(self) -> Iterator[int]:
        return filter(None, dict.fromkeys(self.codes))

    def distinct(self) -> list[Any]:
        """List each spelling that a row has, in the order of the rows."""
        return [self.spellings[code] for code in self._used()]

    def mapped(self, change: Callable[[Any], Any]) -> "Cells":
        """Give these cells changed, with one call for each spelling."""
        changed = [None] * len(self.spellings)
        for code in self._used():
            changed[code] = change(self.spellings[code])
        return Cells(self.codes, changed)

    def where(self, wanted: Callable[[Any], Any]) -> "Cells":
        """Give the cells that are wanted, with one call for each spelling."""
        kept = [0] * len(self.spellings)
        for code in self._used():
            kept[code] = code if wanted(self.spellings[code]) else 0
        return Cells([kept[code] for code in self.codes], self.spellings)

    def by_row(self) -> list[Any]:
        """List the cells so that a row's number is its index. An empty one is None."""
        spellings = self.spellings
        return [spellings[code] for code in self.codes]


class _Codes(dict[Any, int]):
    """Gives the code of a cell of one type, as 1 and True would be one key."""

    def __init__(self, spellings: list[Any]) -> None:
        self._spellings = spellings

    def new(self, cell: Any) -> int:
        if is_empty(cell):
            return 0
        self._spellings.append(cell)
        return len(self._spellings) - 1

    def __missing__(self, cell: Any) -> int:
        code = self[cell] = self.new(cell)
        return code


class CellWriter:
    """Fills a column from the top."""

    def __init__(self) -> None:
        self.cells = Cells()
        self._known: Mapping[type, _Codes] = defaultdict(partial(_Codes, self.cells.spellings))

    def write(self, start: int, cells: Iterable[Any] = ()) -> None:
        """Put the cells in the rows from `start` on. Any rows before it that were not written are empty."""
        codes, known = self.cells.codes, self._known
        codes.extend(repeat(0, start - len(codes)))
        codes.extend(
            [known[dict].new(cell) if type(cell) in _NESTED else known[type(cell)][cell] for cell in cells]
        )
