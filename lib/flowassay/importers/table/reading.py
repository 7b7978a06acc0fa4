"""Opening tables of results, and handing each to the reader of its shape."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.importers.imported import Frame, Imported, file_stamp, listed
from flowassay.importers.options import Options
from flowassay.importers.table.columns import ALWAYS_TAGS, FIXED, Column
from flowassay.importers.table.ids import Spellings
from flowassay.importers.table.long import LongTables
from flowassay.importers.table.parts import Opened, read_dataset, with_parts_joined
from flowassay.importers.table.totals import take_totals
from flowassay.importers.table.wide import read_wide
from flowassay.inputs.sheets import frame_sheet, read_sheet
from flowassay.records import MEASURES, Study, digest

COLUMNS = (*FIXED, *MEASURES, *ALWAYS_TAGS, "input_tokens", "output_tokens", "error", "call", "expected")
_ADVICE = {
    'no column "case"': " Name the column with --column case=NAME.",
    'no column "arm"': " Name the column with --column arm=NAME, or the file's one arm with --arm NAME. "
    "If each arm has a column of its own, add --wide.",
}


def read_tables(
    sources: list[Path | Frame], study: Study | None, options: Options, run: Study | None, held: list[str]
) -> list[tuple[Imported, str]]:
    """Read tables together, so that a column means the same in all of them and in the `run` that they join.

    `held` are that run's metrics. Each table comes with its name from `--arm`.
    """
    for ours in options.columns:
        refuse_unknown(ours, COLUMNS, f"--column cannot map {quote(ours)}.")
    if options.wide and study:
        raise InputError("A wide table holds scores and no outputs, so it takes no --study.")
    arms = options.arms_for(len(sources))
    opened = [_open(source, arm, study, options) for source, arm in zip(sources, arms, strict=True)]
    earlier = study or run
    known = earlier.cases if earlier else []
    if known or len(opened) > 1:
        clusters = (case.cluster for case in known)
        for ids in Spellings("case", (case.id for case in known)), Spellings("cluster", clusters):
            for each in opened:
                each.notes.extend(ids.respell(each.sheet))
    opened = with_parts_joined(opened)
    sheets = [each.sheet for each in opened]
    for sheet in sheets:
        # With a study, each row's input is held against its case's.
        if not study and (change := Column(sheet, "input").change):
            raise InputError(
                f"{sheet.path}: one id stands for different inputs: {change}. Mend the ids. "
                "If each arm logs its own prompt for the same case, add --ignore input."
            )
    columns = [name for sheet in sheets for name in sheet.headings if name not in ("case", "arm")]
    for name in [*options.tags, *options.ignore, *options.arm_columns, *options.truths.values()]:
        refuse_unknown(name, columns, f"{sheets[0].path}: there is no column {quote(name)}.")
    read = (
        partial(read_wide, options=options)
        if options.wide
        else LongTables(sheets, study, options, run, held).read
    )
    return [(replace(read(sheet, notes), file=stamp), arm) for sheet, notes, stamp, arm in opened]


def _open(source: Path | Frame, arm: str, study: Study | None, options: Options) -> Opened:
    """Read a table without its totals and ignored columns. With `arm`, it needs no such column."""
    required = ["case"] if arm or options.wide else ["case", "arm"]
    required += ["output"] if study else []
    rename = {theirs: ours for ours, theirs in options.columns.items()}
    try:
        if isinstance(source, Frame):
            sheet = frame_sheet(source.table, Path(source.name), required, rename)
            stamp = digest([(sheet.headings[key], digest(own.by_row())) for key, own in sheet.data.items()])
        elif source.is_dir():
            sheet, stamp = read_dataset(source, required, rename)
        else:
            sheet, stamp = read_sheet(source, required, rename), file_stamp(source)
    except InputError as error:
        advice = next((text for lack, text in _ADVICE.items() if lack in str(error)), "")
        if advice and isinstance(source, Path) and source.is_file() and "=" in source.parent.name:
            advice = " Its folder's name holds a column, so import the whole dataset's folder."
        raise InputError(f"{error}{advice}") from None
    path = sheet.path
    if options.wide and "arm" in sheet.columns:
        raise InputError(f'{path}: this table has a column "arm", so it is not wide. Leave out --wide.')
    totals = take_totals(sheet)
    notes = listed(f"Passed over the totals and averages on these {sheet.row_word}s", map(str, totals))
    if not sheet.numbers:
        raise InputError(f"{path}: there are no rows under the header.")
    ignored = [name for name in sheet.columns if name in options.ignore and name not in ("case", "arm")]
    sheet.columns = [name for name in sheet.columns if name not in ignored]
    for name in ignored:
        del sheet.data[name]
    keys = [name for name in ("case", "arm", "repeat") if name in sheet.columns]
    if lacking := [name for name in keys if len(sheet.cells(name)) < len(sheet.numbers)]:
        number, name = next(
            (row, name) for row in sheet.numbers for name in lacking if row not in sheet.cells(name)
        )
        raise InputError(f"{sheet.place(number)}: {name} is empty.")
    if not options.wide and "arm" not in sheet.columns:
        sheet.data["arm"] = sheet.cells("case").mapped(lambda case: arm)
    return Opened(sheet, notes + listed("Ignored", ignored), stamp, arm)
