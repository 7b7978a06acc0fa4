"""The rating sheet: blinded answers go out as xlsx, and people's scores come back into the run."""

from pathlib import Path

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from flowassay import store
from flowassay.analysis import raters
from flowassay.cells import numeric_columns
from flowassay.errors import InputError, quote
from flowassay.records import Score, Trial, TrialKey, digest
from flowassay.results import Results, load
from flowassay.sheets import cell_text, read_sheet

_CELL_LIMIT = 32_000


def _items(results: Results) -> dict[str, Trial]:
    """Answers under codes that reveal nothing. Sorting by code is the shuffle."""
    trials = [results.by_key[key] for key in results.assessments]
    return dict(sorted((f"R{digest([t.key, t.fingerprint, t.output])[:10].upper()}", t) for t in trials))


def _parts(results: Results) -> dict[str, str]:
    if not results.group("rubric") or not results.kind:
        raise InputError(f"{results.run.folder}: this run has no rubric to rate by.")
    return {metric.name: metric.about for metric in results.kind.metrics if metric.group == "rubric"}


def export_sheet(run: Path, path: Path, size: int | None = None, arbitration: bool = False) -> int:
    """Give each rater a copy. For `arbitration` it holds the open gaps, with the scores in dispute."""
    if path.exists():
        raise InputError(f"{path}: the file exists, and may hold ratings. Choose another name.")
    if path.suffix.lower() != ".xlsx" or (size is not None and size < 1):
        raise InputError(f"{path}: the name must end in .xlsx, and --size must be at least 1.")
    results = load(run)
    parts, items = _parts(results), _items(results)
    disputes = _disputes(results) if arbitration else {}
    chosen = [(item, trial) for item, trial in items.items() if not arbitration or trial.key in disputes][
        :size
    ]
    requests = {case.id: case.input for case in results.study.cases}
    texts = {"item": 14, "request": 50, "answer": 80} | ({"in dispute": 40} if arbitration else {})

    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title, sheet.freeze_panes = "Ratings", "B2"
    sheet.append([*texts, *parts])
    for row, (item, trial) in enumerate(chosen, 2):
        contents = [item, requests[trial.case], trial.output or "(no answer)", disputes.get(trial.key, "")]
        for column, text in enumerate(contents[: len(texts)], 1):
            cell = sheet.cell(row, column, ILLEGAL_CHARACTERS_RE.sub("", text)[:_CELL_LIMIT])
            cell.data_type, cell.quotePrefix = "s", True
            cell.alignment = Alignment(wrap_text=True, vertical="top")
    for column, width in enumerate([*texts.values(), *[14] * len(parts)], 1):
        sheet.column_dimensions[get_column_letter(column)].width = width
        sheet.cell(1, column).font = Font(bold=True)
    rule = DataValidation("decimal", "0", "100", operator="between", allow_blank=True, showErrorMessage=True)
    rule.add(f"{get_column_letter(len(texts) + 1)}2:{get_column_letter(sheet.max_column)}{len(chosen) + 2}")
    sheet.add_data_validation(rule)
    guide = book.create_sheet("Guide")
    for line in [
        ("Score each part from 0 to 100, on your own. Leave a cell empty to skip it.",),
        *parts.items(),
    ]:
        guide.append(line)
    guide.column_dimensions["A"].width = 16
    path.parent.mkdir(parents=True, exist_ok=True)
    book.save(path)
    return len(chosen)


def _disputes(results: Results) -> dict[TrialKey, str]:
    if results.ratings.empty:
        raise InputError(f"{results.run.folder}: nobody has rated this run yet.")
    disputes: dict[TrialKey, str] = {}
    for gap in raters.gaps(results).query("stands != stands").to_dict("records"):
        given = [
            f"{name[7:]} {value:.0f}"
            for name, value in gap.items()
            if name.startswith("score: ") and value == value
        ]
        key = gap["case"], gap["arm"], gap["repeat"]
        disputes[key] = f"{disputes.get(key, '')}{gap['metric']}: {', '.join(given)}\n"
    return disputes


def import_sheet(path: Path, run: Path, rater: str, arbitration: bool = False) -> int:
    """Nothing is stored unless the whole sheet is sound."""
    if rater.strip().casefold() in ("", raters.AUTOMATIC):
        raise InputError(f"--rater needs a person's name, not {quote(rater)}.")
    results = load(run)
    parts, items = _parts(results), _items(results)
    sheet = read_sheet(path, ("item", *parts))
    columns = numeric_columns(sheet, parts, required=parts)
    ratings, rows = [], dict[str, int]()
    for number, row in sheet.rows.items():
        item = cell_text(row.get("item")).upper()
        if item not in items:
            raise InputError(f"{sheet.place(number)}: {run} has no answer with the code {quote(item)}.")
        if (earlier := rows.setdefault(item, number)) != number:
            raise InputError(f"{sheet.place(number)}: {item} is also on row {earlier}.")
        for part, values in columns.items():
            if (value := values.get(number)) is not None:
                if not 0 <= value <= 100 or not cell_text(row[part])[-1].isdigit():
                    raise InputError(
                        f"{sheet.place(number)}: {part} is {quote(row[part])}; give a number from 0 to 100."
                    )
                score = Score(*items[item].key, part, value, rater.strip())
                ratings.append(store.Rating(items[item].fingerprint, score, arbitration))
    if not ratings:
        raise InputError(f"{path}: no score has been filled in.")
    with store.locked(run), store.appending(run / store.RATINGS) as append:
        append(ratings)
    return len({(each.score.case, each.score.arm, each.score.repeat) for each in ratings})
