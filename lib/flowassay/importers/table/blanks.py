"""Empty cells among scores. They are missing answers, unless a sheet marks only its passes or only its fails."""

import re
from collections.abc import Collection, Mapping, Sequence

from flowassay.errors import InputError, quote
from flowassay.importers import names
from flowassay.importers.imported import listed
from flowassay.importers.options import Options
from flowassay.importers.table.columns import Column
from flowassay.inputs.cells import VERDICTS, is_filled, number_in
from flowassay.inputs.sheets import Sheet

# An arm may pass every case that it answered. With more blanks than this, that is the less likely reading.
_FEW_BLANKS = 0.1


def settle_blanks(
    sheet: Sheet, columns: Sequence[str], metric: str, options: Options, outages: Collection[int] = ()
) -> list[str]:
    """Fill a metric's blanks as `--blank` says, or ask if they may be scores. Give a sentence that counts them."""
    blanks = _blank_rows(sheet, columns, outages)
    seen = {name: {*Column(sheet, name).values.distinct()} for name in columns}
    every = set().union(*seen.values())
    higher = names.direction(metric).higher or metric in options.higher_is_better
    is_pass_fail = every <= {0, 1} and higher and metric not in options.lower_is_better
    for name, rows in blanks.items() if not options.blank and every <= {0, 1} else ():
        are_many = len(rows) > _FEW_BLANKS * len(sheet.numbers) or len(every) == 1
        if rows and len(seen[name]) == 1 and are_many and (options.wide or len(rows) > 1):
            mark = next(filter(is_filled, sheet.cells(name).distinct()))
            # A program that logs a row of figures for each answer writes its zeros, and leaves only outages empty.
            if not options.wide and re.fullmatch(r"[\d.,]+", str(mark).strip()):
                continue
            other = (("yes", "no"), ("pass", "fail"))[is_pass_fail][1 in seen[name]]
            raise InputError(
                f"{sheet.place(rows[0])}: {sheet.headings[name]} has only {quote(str(mark))} and blanks, of which "
                f"it has {len(rows):,}. If a blank means {quote(other)}, add --blank {other}. "
                "If it means that there is no result, add --blank missing."
            )
    if not options.fills_blanks:
        return _counted(sheet, blanks)
    if options.blank in VERDICTS and not is_pass_fail:
        raise InputError(
            f"{sheet.path}: it is not clear what score {quote(options.blank)} is on {quote(metric)}. "
            "Give --blank a number, or yes or no."
        )
    value = number_in(options.blank)
    for name, rows in blanks.items():
        for row in rows:
            sheet.data[name][row] = value
    return _counted(sheet, blanks, options.blank)


def count_blanks(sheet: Sheet, columns: Sequence[str], outages: Collection[int]) -> list[str]:
    return _counted(sheet, _blank_rows(sheet, columns, outages))


def _blank_rows(sheet: Sheet, columns: Sequence[str], outages: Collection[int]) -> dict[str, list[int]]:
    blanks = {}
    for name in columns:
        codes = sheet.cells(name).codes
        blanks[name] = [row for row in sheet.numbers if not codes[row] and row not in outages]
    return blanks


def _counted(sheet: Sheet, blanks: Mapping[str, Sequence[int]], meaning: str = "missing") -> list[str]:
    counts = {sheet.headings[name]: len(rows) for name, rows in blanks.items()}
    return listed(f"Blank cells, read as {meaning}", (f"{n:,} in {name}" for name, n in counts.items() if n))
