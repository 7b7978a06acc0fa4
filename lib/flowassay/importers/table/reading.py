"""Opening tables of results, and handing each to the reader of its shape."""

from pathlib import Path

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.importers.imported import Imported, listed
from flowassay.importers.options import Options
from flowassay.importers.table.columns import ALWAYS_TAGS, FIXED, Column
from flowassay.importers.table.long import LongTables
from flowassay.importers.table.totals import take_totals
from flowassay.importers.table.wide import read_wide
from flowassay.inputs.sheets import Sheet, read_sheet
from flowassay.records import MEASURES, Study
from flowassay.storage.store import StoredRun

COLUMNS = (*FIXED, *MEASURES, *ALWAYS_TAGS, "input_tokens", "output_tokens", "error", "call", "expected")
_ADVICE = {
    'no column "case"': " Name the column with --column case=NAME.",
    'no column "arm"': " Name the column with --column arm=NAME, or the file's one arm with --arm NAME. "
    "If each arm has a column of its own, add --wide.",
}


def read_tables(
    paths: list[Path], study: Study | None, options: Options, run: StoredRun | None
) -> list[Imported]:
    """Read tables together, so that a column means the same in all of them and in the `run` that they join."""
    for ours in options.columns:
        refuse_unknown(ours, COLUMNS, f"--column cannot map {quote(ours)}.")
    if options.wide and study:
        raise InputError("A wide table holds scores and no outputs, so it takes no --study.")
    arms = options.arms_for(len(paths))
    opened = [_open(path, arm, study, options) for path, arm in zip(paths, arms, strict=True)]
    columns = [name for sheet, _ in opened for name in sheet.headings if name not in ("case", "arm")]
    for name in [*options.tags, *options.ignore, *options.arm_columns, *options.truths.values()]:
        refuse_unknown(name, columns, f"{paths[0]}: there is no column {quote(name)}.")
    if options.wide:
        return [read_wide(sheet, notes, options) for sheet, notes in opened]
    tables = LongTables([sheet for sheet, _ in opened], study, options, run)
    return [tables.read(sheet, notes) for sheet, notes in opened]


def _open(path: Path, arm: str, study: Study | None, options: Options) -> tuple[Sheet, list[str]]:
    """Read a table without its totals and ignored columns, and name those. With `arm`, it needs no such column."""
    required = ["case"] if arm or options.wide else ["case", "arm"]
    rename = {theirs: ours for ours, theirs in options.columns.items()}
    try:
        sheet = read_sheet(path, [*required, "output"] if study else required, rename)
    except InputError as error:
        advice = next((text for lack, text in _ADVICE.items() if lack in str(error)), "")
        raise InputError(f"{error}{advice}") from None
    if options.wide and "arm" in sheet.columns:
        raise InputError(f'{path}: this table has a column "arm", so it is not wide. Leave out --wide.')
    totals = take_totals(sheet)
    notes = listed(f"Passed over the totals and averages on these {sheet.row_word}s", map(str, totals))
    if not sheet.rows:
        raise InputError(f"{path}: there are no rows under the header.")
    ignored = [name for name in sheet.columns if name in options.ignore and name not in ("case", "arm")]
    sheet.columns = [name for name in sheet.columns if name not in ignored]
    keys = [name for name in ("case", "arm", "repeat") if name in sheet.columns]
    for number, row in sheet.rows.items():
        for name in ignored:
            row.pop(name, None)
        for name in keys:
            if name not in row:
                raise InputError(f"{sheet.place(number)}: {name} is empty.")
        if not options.wide:
            row.setdefault("arm", arm)
    # With a study, each row's input is held against its case's.
    if not study and (change := Column(sheet, "input").change):
        raise InputError(
            f"{path}: one id stands for different inputs: {change}. Mend the ids. "
            "If each arm logs its own prompt for the same case, add --ignore input."
        )
    return sheet, notes + listed("Ignored", ignored)
