"""A blinded, shuffled xlsx sheet of trials for people to fill in, and matching its rows to the trials again."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from flowassay.errors import InputError, quote
from flowassay.inputs.files import refuse_existing
from flowassay.inputs.sheets import Sheet, cell_text, column_key
from flowassay.raters.movedrows import refuse_moved
from flowassay.records import Trial, digest
from flowassay.runs.results import Results

_CELL_LIMIT = 32_000
# The codes of a sheet of labels start with this, which tells it from a sheet of ratings.
LABEL_CODE = "L"


def coded(results: Results, for_labels: bool = False) -> dict[str, Trial]:
    """Put the answers under codes that reveal nothing. Sorting by code is the shuffle."""
    if for_labels:
        letter, trials = LABEL_CODE, [trial for trial in results.run.trials if not trial.failed]
    else:
        letter, trials = "R", [results.by_key[key] for key in results.assessments]
    return dict(sorted((letter + digest([t.key, t.fingerprint, t.output])[:10].upper(), t) for t in trials))


def check_target(path: Path, size: int | None) -> None:
    refuse_existing(path)
    if path.suffix.lower() != ".xlsx" or (size is not None and size < 1):
        raise InputError(f"{path}: the name must end in .xlsx, and --size must be at least 1.")


def between(least: float, most: float) -> DataValidation:
    return DataValidation(
        "decimal", str(least), str(most), operator="between", allow_blank=True, showErrorMessage=True
    )


def one_of(choices: Iterable[str]) -> DataValidation:
    return DataValidation("list", f'"{",".join(choices)}"', allow_blank=True, showErrorMessage=True)


def _as_written(text: str) -> str:
    return str(ILLEGAL_CHARACTERS_RE.sub("", text))[:_CELL_LIMIT]


def write_sheet(
    path: Path,
    widths: Mapping[str, int],
    rows: Sequence[Sequence[str]],
    questions: Mapping[str, DataValidation | None],
    guide: Iterable[Sequence[str]],
) -> None:
    """Write a sheet for people to fill in, with its `guide`.

    `widths` names the columns of `rows`, whose texts never become formulas. `questions` are left empty.
    """
    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title, sheet.freeze_panes = "Ratings", "B2"
    sheet.append([*widths, *questions])
    for row, texts in enumerate(rows, 2):
        for column, text in enumerate(texts[: len(widths)], 1):
            cell = sheet.cell(row, column, _as_written(text))
            cell.data_type, cell.quotePrefix = "s", True
            cell.alignment = Alignment(wrap_text=True, vertical="top")
    for column, heading in enumerate([*widths, *questions], 1):
        sheet.column_dimensions[get_column_letter(column)].width = widths.get(heading, 18)
        sheet.cell(1, column).font = Font(bold=True)
    for column, rule in enumerate(questions.values(), len(widths) + 1):
        if rule:
            rule.add(f"{get_column_letter(column)}2:{get_column_letter(column)}{len(rows) + 2}")
            sheet.add_data_validation(rule)
    page = book.create_sheet("Guide")
    for line in guide:
        page.append([_as_written(text) for text in line])
    for cell in (cell for cells in (sheet[1], *page.iter_rows()) for cell in cells if cell.value):
        cell.data_type = "s"
    for (cell,) in page.iter_rows(min_col=2, max_col=2):
        cell.alignment = Alignment(wrap_text=True, vertical="top")
    page.column_dimensions["B"].width = 100
    page.column_dimensions["A"].width = 16
    path.parent.mkdir(parents=True, exist_ok=True)
    book.save(path)


def matched(
    sheet: Sheet, results: Results, shown: Callable[[Trial], Mapping[str, str]], for_labels: bool = False
) -> list[tuple[int, dict[str, Any], Trial]]:
    """Give each row with its number and its trial. `shown` gives the texts that were written for a trial."""
    items, seen = coded(results, for_labels), dict[str, int]()
    for number, row in sheet.rows.items():
        item = cell_text(row.get("item")).upper()
        if item not in items:
            raise InputError(
                f"{sheet.place(number)}: {results.run.folder} has no answer with the code {quote(item)}."
            )
        if (earlier := seen.setdefault(item, number)) != number:
            raise InputError(f"{sheet.place(number)}: {item} is also on row {earlier}.")

    def written(item: str) -> dict[str, str]:
        return {column_key(heading): _as_written(text) for heading, text in shown(items[item]).items()}

    refuse_moved(sheet, seen, items, written)
    return [(number, dict(sheet.rows[number]), items[item]) for item, number in seen.items()]
