"""The order in which a study's runs were made, as far as there is evidence. The time of an import is none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

from flowassay.analysis.history import ReportedRun
from flowassay.inputs import dates


@dataclass(frozen=True)
class Order:
    """Runs from the oldest to the newest, with their `dates`, if any, and the `basis` of that order.

    `unsure` has the number of each run that is not known to be later than the one before it.
    """

    runs: list[ReportedRun]
    dates: list[str]
    basis: str
    unsure: list[int]


def in_order(runs: Sequence[ReportedRun]) -> Order:
    """Order runs, which come as they were sampled or imported, by the best evidence that places them all."""
    own = [run.date for run in runs]
    named = [_date_in_names(run) for run in runs]
    best = [first or second for first, second in zip(own, named, strict=True)]
    full = _with_years(best)
    evidence: list[tuple[str, list[str], list[str]]] = [
        ("their dates", own, own),
        ("their dates and those in their names" if any(own) else "the dates in their names", full, full),
        ("the dates in their names", _with_years(named), named),
        ("the months in their names", _months_in_turn(best), best),
        ("the months in their names", _months_in_turn(named), named),
        *(
            ("the numbers in their names", _numbers(names), own)
            for names in zip(*map(_names, runs), strict=True)
        ),
    ]
    # A date in a file may be that of a correction, so a name can put it in doubt. One that was given stands.
    heard = [
        run.date if run.is_surely_dated else dates.agreed([run.date, day]) or day
        for run, day in zip(runs, named, strict=True)
    ]
    claims = [own, _with_years(heard), *([] if _with_years(heard) == heard else [_months_in_turn(heard)])]
    for basis, keys, shown in evidence:
        places = sorted(range(len(runs)), key=keys.__getitem__)
        is_whole = all(keys) and all(_is_before(keys[a], keys[b]) for a, b in pairwise(places))
        if is_whole and not _against(places, claims):
            return Order([runs[at] for at in places], [shown[at] for at in places], basis, [])
    return _as_far_as_known(runs, _months_in_turn(best) if full != best else full, best, claims)


def _as_far_as_known(
    runs: Sequence[ReportedRun], keys: list[str], shown: list[str], claims: list[list[str]]
) -> Order:
    """Sort the runs that have `keys` among themselves, and leave the others where their import put them."""
    dated = iter(sorted((at for at, key in enumerate(keys) if key), key=keys.__getitem__))
    places = [next(dated) if key else at for at, key in enumerate(keys)]
    disputed = _against(places, claims)

    def is_sure(a: int, b: int) -> bool:
        if {a, b} <= disputed:
            return False
        # Trials were made before they were imported, and sampled runs of one second keep their order.
        are_sampled = not (runs[a].extract.is_imported or runs[b].extract.is_imported)
        return are_sampled or _is_before(keys[a], keys[b]) or _is_before(runs[a].extract.made, runs[b].date)

    unsure = [number for number, pair in enumerate(pairwise(places), 1) if not is_sure(*pair)]
    if disputed and not unsure:
        unsure = [number for number, at in enumerate(places) if number and at in disputed]
    basis = "their dates" if all(keys) else "their dates, or else by when they were imported"
    basis = basis if any(keys) else "when they were imported"
    return Order([runs[at] for at in places], [shown[at] for at in places], basis, unsure)


def _is_before(first: str, second: str) -> bool:
    """A month is neither before nor after one of its days."""
    return bool(first) and first < second and not second.startswith(first)


def _against(places: list[int], claims: list[list[str]]) -> set[int]:
    """Find the runs that some of the `claims` would put in another order."""
    pairs = combinations(places, 2)
    return {at for a, b in pairs if any(_is_before(keys[b], keys[a]) for keys in claims) for at in (a, b)}


def _names(run: ReportedRun) -> list[str]:
    return [run.folder.name, run.extract.folder, " ".join(source.name for source in run.study.sources)]


def _with_years(days: list[str]) -> list[str]:
    return [day if dates.has_year(day) else "" for day in days]


def _date_in_names(run: ReportedRun) -> str:
    """A date in an arm's name is that of a model's release."""
    releases = {day for arm in run.arms for day in dates.dates_in(arm)}
    return dates.agreed(day for name in _names(run) for day in dates.dates_in(name) if day not in releases)


def _months_in_turn(days: list[str]) -> list[str]:
    """Give keys for months with no year. They start after their one longest gap, so January can follow December."""
    months = [int(day[5:7] if dates.has_year(day) else day[2:]) if day else 0 for day in days]
    seen = sorted({*months} - {0})
    gaps = {month: (month - seen[place - 1]) % 12 for place, month in enumerate(seen)}
    starts = [month for month, gap in gaps.items() if gap == max(gaps.values())]
    # September and January are as likely to be of one year as of two.
    is_plain = len(starts) == 1 and (starts[0] == seen[0] or gaps[seen[0]] <= 3)
    return [f"{(month - starts[0]) % 12:02}" if month and is_plain else "" for month in months]


def _numbers(names: Sequence[str]) -> list[str]:
    """Give keys for names that differ in only one number, as "week 9" and "week 10" do."""
    parts = [re.split(r"(\d+)", name) for name in names]
    differing = [column for column in zip(*parts, strict=False) if len({*column}) > 1]
    if len({*map(len, parts)}) == len(differing) == 1 and all(map(str.isdecimal, differing[0])):
        return [number.zfill(20) for number in differing[0]]
    return [""] * len(names)
