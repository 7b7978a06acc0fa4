"""Opening tables of results, and handing each to the reader of its shape."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.importers.imported import Frame, Imported, file_stamp, listed
from flowassay.importers.options import Options
from flowassay.importers.table.columns import ALWAYS_TAGS, FIXED, Column
from flowassay.importers.table.dating import date_of
from flowassay.importers.table.ids import Spellings
from flowassay.importers.table.long import LongTables
from flowassay.importers.table.parts import Opened, read_dataset, with_parts_joined
from flowassay.importers.table.totals import take_totals
from flowassay.importers.table.unnamed import names_cases, take_input, wide_header
from flowassay.importers.table.wide import read_wide
from flowassay.inputs.sheets import MissingColumn, Sheet, column_key, frame_sheet, read_sheet
from flowassay.records import MEASURES, Study, digest

COLUMNS = (*FIXED, *MEASURES, *ALWAYS_TAGS, "input_tokens", "output_tokens", "error", "call", "expected")
_ADVICE = {
    'no column "case" or "arm"': " If each row is one arm's answer, add --column case=NAME and --column arm=NAME.",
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
    # With a study, each row's input is held against its case's.
    for sheet, notes, *_ in opened if not study else ():
        notes += take_input(sheet, options)
        if change := Column(sheet, "input").change:
            raise InputError(
                f"{sheet.path}: one id stands for different inputs: {change}. Mend the ids. "
                "If each arm logs its own prompt for the same case, add --ignore input."
            )
    columns = [name for sheet in sheets for name in sheet.headings if name not in ("case", "arm")]
    columns += ["input"] if "input" in options.ignore else []
    for name in [*options.tags, *options.ignore, *options.arm_columns, *options.truths.values()]:
        refuse_unknown(name, columns, f"{sheets[0].path}: there is no column {quote(name)}.")
    read = (
        partial(read_wide, options=options)
        if options.wide
        else LongTables(sheets, study, options, run, held).read
    )
    return [(_described(read(each.sheet, each.notes), each, options), each.arm) for each in opened]


def _described(table: Imported, opened: Opened, options: Options) -> Imported:
    """Add what tells the table from others: its digest, its sheet and its date."""
    source, notes = table.source, table.notes
    date, place = ("", "") if options.date else date_of(opened.sheet, options.wide)
    if date:
        notes = [*notes, f"The results are dated {date[:10]}, by {place}. If that is wrong, add --date."]
    name = f"{source.name} (sheet {options.sheet})" if options.sheet else source.name
    credit = f"Blank cells in {name} were read as “{options.blank}”." if options.fills_blanks else ""
    dated = replace(source, name=name, date=date, credit=credit)
    return replace(table, source=dated, notes=notes, title=Path(source.name).stem, file=opened.stamp)


def _read(source: Path | Frame, required: list[str], rename: dict[str, str], tab: str) -> tuple[Sheet, str]:
    """Read a source of any form, and give its digest."""
    if isinstance(source, Frame):
        sheet = frame_sheet(source.table, Path(source.name), required, rename)
        return sheet, digest([(sheet.headings[key], digest(own.by_row())) for key, own in sheet.data.items()])
    if source.is_dir():
        return read_dataset(source, required, rename)
    sheet, stamp = read_sheet(source, required, rename, tab), file_stamp(source)
    return sheet, digest([stamp, column_key(tab)]) if tab else stamp


def _read_with_cases(
    source: Path | Frame, required: list[str], options: Options
) -> tuple[Sheet, str, list[str]]:
    """Read a source, and give its digest and notes. A wide table's first column may stand for `case`."""
    rename = {theirs: ours for ours, theirs in options.columns.items()}
    try:
        return *_read(source, required, rename, options.sheet), []
    except MissingColumn as error:
        header = wide_header(error.tops)
        keys = {*map(column_key, header), *options.columns}
        if not header or keys & {"case", "arm"} or 'no column "case"' not in str(error):
            raise
        problem = str(error).partition('no column "case"')[0] + 'no column "case"'
        if "arm" in required:
            raise InputError(
                f'{problem} or "arm". If each arm has a column of its own, add --wide.'
            ) from None
        if not options.wide or header[0] in rename:
            raise
    sheet, stamp = _read(source, required, rename | {header[0]: "case"}, options.sheet)
    if not names_cases(Column(sheet, "case")):
        raise InputError(f"{problem}, and the first, {quote(header[0])}, does not plainly name the cases.")
    return sheet, stamp, [f"The cases are in {header[0]}, the first column."]


def _open(source: Path | Frame, arm: str, study: Study | None, options: Options) -> Opened:
    """Read a table without its totals and ignored columns. With `arm`, it needs no such column."""
    required = ["case"] if arm or options.wide else ["case", "arm"]
    required += ["output"] if study else []
    if options.sheet and Path(source.name).suffix.lower() not in (".xlsx", ".xlsm"):
        raise InputError(f"{source.name} is no .xlsx workbook, so it takes no --sheet.")
    try:
        sheet, stamp, notes = _read_with_cases(source, required, options)
    except InputError as error:
        if str(error).endswith(" Keep one."):
            advice = "Name one with --sheet NAME, and give each a --run of its own."
            raise InputError(f"{str(error).removesuffix('Keep one.')}{advice}") from None
        advice = next((text for lack, text in _ADVICE.items() if lack in str(error)), "")
        if advice and isinstance(source, Path) and source.is_file() and "=" in source.parent.name:
            advice = " Its folder's name holds a column, so import the whole dataset's folder."
        raise InputError(f"{error}{advice}") from None
    path = sheet.path
    if options.wide and "arm" in sheet.columns:
        raise InputError(f'{path}: this table has a column "arm", so it is not wide. Leave out --wide.')
    totals = take_totals(sheet)
    notes += listed(f"Passed over the totals and averages on these {sheet.row_word}s", map(str, totals))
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
