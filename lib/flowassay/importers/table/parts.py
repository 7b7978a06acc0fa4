"""One table in several files, as Spark and other parallel jobs write it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from flowassay.importers.imported import file_stamp
from flowassay.inputs.sheets import Sheet, cell_text, frame_sheet, stacked
from flowassay.records import digest


class Opened(NamedTuple):
    """A table, with notes on how it was read, a digest of its source, and its name from `--arm`."""

    sheet: Sheet
    notes: list[str]
    stamp: str
    arm: str


def read_dataset(folder: Path, required: Collection[str], rename: Mapping[str, str]) -> tuple[Sheet, str]:
    """Read a folder of Parquet files as one table, and give its digest."""
    from flowassay.inputs.frames import dataset_files, read_part

    files = dataset_files(folder)
    parts = (frame_sheet(read_part(file, folder), file, required, rename) for file in files)
    stamps = [(file.relative_to(folder).parent.as_posix(), file_stamp(file)) for file in files]
    return stacked(parts, folder if folder.name else folder.resolve()), digest(sorted(stamps))


def with_parts_joined(tables: Sequence[Opened]) -> list[Opened]:
    """Make one table of those that have the same columns and share an arm, if no trial is in two of them."""
    alike: dict[object, list[Opened]] = defaultdict(list)
    for each in tables:
        alike[frozenset(each.sheet.columns), each.sheet.separator, each.arm].append(each)
    result = {id(each): each for each in tables}
    for first, *rest in alike.values():
        sheets = [each.sheet for each in (first, *rest)]
        if rest and _share_an_arm(sheets) and not _repeat_a_trial(sheets):
            path = first.sheet.path
            whole = stacked(sheets, path.with_name(f"{path.name} and {len(rest):,} more"))
            notes = [f"These {len(sheets):,} sources are parts of one table."]
            notes += dict.fromkeys(note for each in (first, *rest) for note in each.notes)
            stamp = digest(sorted(each.stamp for each in (first, *rest)))
            result[id(first)] = Opened(whole, notes, stamp, first.arm)
            for each in rest:
                del result[id(each)]
    return list(result.values())


def _share_an_arm(sheets: list[Sheet]) -> bool:
    """Wide tables have no such column, as their arms are the columns."""
    arms = [{*map(cell_text, sheet.cells("arm").distinct())} or {""} for sheet in sheets]
    return len(set().union(*arms)) < sum(map(len, arms))


def _repeat_a_trial(sheets: list[Sheet]) -> bool:
    seen: dict[tuple[str, str], set[str]] = defaultdict(set)
    for sheet in sheets:
        cases, arms, repeats = map(sheet.texts, ("case", "arm", "repeat"))
        for number in sheet.numbers:
            if cases[number] in (earlier := seen[arms[number], repeats[number]]):
                return True
            earlier.add(cases[number])
    return False
