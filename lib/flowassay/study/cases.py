"""A study's cases: reading them, and drawing a stratified subset."""

import re
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from heapq import heappop, heappush
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.files import json_in
from flowassay.inputs.sheets import Sheet, cell_text, read_sheet
from flowassay.records import Case, digest
from flowassay.study.attachments import FILE_COLUMNS, take_files
from flowassay.study.chats import take_messages
from flowassay.study.clusters import apart_note, lone_cluster, namesakes
from flowassay.study.studyfile import Subset

# What public data sets call the input. The first that a table has is taken, if it has no column "input".
INPUT_NAMES = ("text", "question", "prompt", "query", "sentence")
_PART_COLUMNS = (*FILE_COLUMNS, "messages")


def case_sheet(path: Path) -> Sheet:
    """Read a table of cases, which needs only a column of inputs, of files or of messages."""
    try:
        sheet = read_sheet(path, required=("input",))
    except InputError as missing:
        for name in (*INPUT_NAMES, *_PART_COLUMNS) if 'no column "input"' in str(missing) else ():
            with suppress(InputError):
                column = "input" if name in INPUT_NAMES else name
                sheet = read_sheet(path, required=(column,), rename={name: column})
                break
        else:
            raise
    if "id" not in sheet.columns:
        _name_by_input(sheet)
    return sheet


def _name_by_input(sheet: Sheet) -> None:
    """Give each row an id that survives sorting the file or adding to it. Rows with one input are one cluster."""
    seen: Counter[str] = Counter()
    for row in sheet.rows.values():
        texts = (cell_text(row[column]) for column in ("input", *_PART_COLUMNS) if column in row)
        name = "case-" + digest("\n".join(texts).replace("\r\n", "\n"))[:8]
        seen[name] += 1
        row["id"] = name if seen[name] == 1 else f"{name}-{seen[name]}"
        row.setdefault("cluster", name)


def take_json(keys: Collection[str], sheet: Sheet, texts: Collection[str] = ()) -> dict[int, dict[str, Any]]:
    """Remove these columns from the sheet's rows, and return the JSON that they hold, or the `texts`."""
    taken = {number: {key: row.pop(key) for key in keys if key in row} for number, row in sheet.rows.items()}
    for number, values in taken.items():
        for key, value in values.items():
            if isinstance(value, str) and key not in texts:
                values[key] = json_in(value, sheet.path, number)
    return taken


def read_cases(
    path: Path,
    take_expected: Callable[[Sheet], dict[int, dict[str, Any]]],
    check: Callable[[Case, str], None],
    setup_keys: Collection[str] = (),
    takes_any_file: bool = False,
) -> list[Case]:
    """Read a table of cases. The columns that `take_expected` leaves, and that have no other meaning, are tags."""
    sheet = case_sheet(path)
    expected = take_expected(sheet)
    files = take_files(sheet, takes_any_file)
    messages = take_messages(sheet, set(files))
    follows = _take_follows(sheet)
    alone = _kept_alone(sheet, follows)
    cases: dict[str, Case] = {}
    first_seen: dict[str, int] = {}
    for number, row in sheet.rows.items():
        place = sheet.place(number)
        needed = ("id",) if number in files else ("id", "input")
        if empty := next((column for column in needed if column not in row), None):
            raise InputError(f"{place}: the case has no {empty}.")
        identifier = cell_text(row.pop("id"))
        if (earlier := first_seen.setdefault(identifier, number)) != number:
            raise InputError(f"{place}: the id {quote(identifier)} is also on {sheet.row_word} {earlier}.")
        case = Case(
            id=identifier,
            cluster=cell_text(row.pop("cluster", alone.get(identifier, identifier))),
            follows=follows.get(number, ""),
            input=_input_text(row.pop("input", "")),
            setup={key: expected[number].pop(key) for key in setup_keys if key in expected[number]},
            expected=expected[number],
            tags={column: cell_text(value) for column, value in row.items()},
            messages=messages.get(number, []),
            files=files.get(number, []),
        )
        check(case, f"{place} ({identifier})")
        cases[identifier] = _continuing(case, cases, place) if case.follows else case
    if not cases:
        raise InputError(f"{path}: there are no cases under the header.")
    return list(cases.values())


def _take_follows(sheet: Sheet) -> dict[int, str]:
    """Remove the `follows` column from the rows. If it names no other case, it is a tag."""
    ids = {cell_text(cell) for cell in sheet.cells("id").values()}
    if ids.isdisjoint(map(cell_text, sheet.cells("follows").values())):
        if sheet.cells("follows"):
            print(f'{sheet.path}: the column "follows" names no case\'s id, so it is a tag.', file=sys.stderr)
        return {}
    return {number: cell_text(sheet.rows[number].pop("follows")) for number in sheet.cells("follows")}


def _kept_alone(sheet: Sheet, follows: dict[int, str]) -> dict[str, str]:
    """Give a cluster of its own to each case that would fall into another by its id. Followers may name theirs."""
    ids, named = sheet.texts("id"), sheet.texts("cluster")
    clusters = {ids[row]: named[row] or "" for row in sheet.numbers if ids[row] and row not in follows}
    followed = {named[row] for row in follows}
    if apart := [case for case in namesakes(clusters) if case not in followed]:
        print(f"{sheet.path}: {apart_note(apart)}", file=sys.stderr)
    return {case: lone_cluster(case) for case in apart}


def _continuing(case: Case, above: dict[str, Case], place: str) -> Case:
    """Put a case in the cluster of the one that it follows, as its answer depends on that one's."""
    if not (earlier := above.get(case.follows)):
        raise InputError(f"{place}: the case follows {quote(case.follows)}, which is not a case above it.")
    if earlier.files:
        raise InputError(
            f"{place}: the case follows {quote(case.follows)}, and only a last round can have a file."
        )
    if case.cluster not in (case.id, earlier.cluster):
        raise InputError(
            f"{place}: the case follows {quote(case.follows)}, so it must share that one's cluster."
        )
    return replace(case, cluster=earlier.cluster)


def _input_text(cell: Any) -> str:
    """Give an input without the space around it, but with the indent of the first of several lines."""
    text = cell_text(cell).replace("\r\n", "\n")
    if not isinstance(cell, str) or "\n" not in text:
        return text
    before = cell[: len(cell) - len(cell.lstrip())]
    indent = before[len(before.rstrip(" \t")) :]
    # One space before lines that have none is a slip, and keeping it would make the case's stored trials stale.
    is_stray = indent == " " and not re.search(r"\n[ \t]+\S", text)
    return text if is_stray else indent + text


def with_tags_spelt_alike(cases: list[Case], sent: Collection[str] = ()) -> list[Case]:
    """Make Billing and billing one slice, under the spelling that comes first. A tag that is `sent` stays as it is."""
    first: dict[tuple[str, str], str] = {}

    def spelt(tag: str, value: str) -> str:
        if tag in sent:
            return value
        return first.setdefault((tag, unicodedata.normalize("NFKC", value).casefold()), value)

    return [
        replace(case, tags={tag: spelt(tag, value) for tag, value in case.tags.items()}) for case in cases
    ]


def draw_subset(cases: list[Case], subset: Subset, where: Path) -> list[Case]:
    """Draw one case at a time: the one whose tags, alone and combined, lag their shares the most.

    The rest of its cluster comes next, since such cases belong together. No case comes before one that it follows.
    """
    tags = dict.fromkeys(tag for case in cases for tag in case.tags)
    for tag in subset.by:
        refuse_unknown(tag, tags, f"{where}: subset.by names {quote(tag)}, which no case has.")
    pool = sorted(cases, key=lambda case: digest([subset.seed, case.id]))
    values = [tuple((tag, case.tags.get(tag)) for tag in subset.by) for case in pool]
    sizes = Counter(stratum for each in values for stratum in (*each, each))
    taken: Counter[object] = Counter()
    # Cases go by their places in the pool. Of those with the same values, only the first that is ready can be next.
    queues: dict[object, list[int]] = defaultdict(list)
    in_cluster: dict[str | None, set[int]] = defaultdict(set)
    followers: dict[str | None, list[int]] = defaultdict(list)
    left, open_cluster = {case.id for case in cases}, None
    for place, case in enumerate(pool):
        followers[case.follows if case.follows in left else None].append(place)

    def merit(drawn: int, place: int) -> tuple[int, int]:
        strata = (*values[place], values[place])
        return sum(sizes[each] * drawn - taken[each] * len(cases) for each in strata), -place

    ready = followers[None]
    for drawn in range(1, min(subset.size, len(cases)) + 1):
        for place in ready:
            heappush(queues[values[place]], place)
            in_cluster[pool[place].cluster].add(place)
        choices = in_cluster[open_cluster] or [queue[0] for queue in queues.values() if queue]
        chosen = max(choices, key=partial(merit, drawn))
        case, queue = pool[chosen], queues[values[chosen]]
        left.remove(case.id)
        in_cluster[open_cluster := case.cluster].remove(chosen)
        while queue and pool[queue[0]].id not in left:
            heappop(queue)
        taken.update([*values[chosen], values[chosen]])
        ready = followers[case.id]
    return [case for case in cases if case.id not in left]
