"""Reading a study's choices and its cases' expected answers."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.files import read_text
from flowassay.inputs.jsontext import parse_json
from flowassay.inputs.sheets import Sheet, cell_text, column_key
from flowassay.inputs.yamlfiles import read_yaml
from flowassay.kinds.text.final import KEY
from flowassay.kinds.text.phrases import bare

FROM_CASES = "expected"


def take_answers(column: str | None, sheet: Sheet) -> dict[int, dict[str, Any]]:
    """Remove the column of expected answers from the sheet's rows, and return what each case expects."""
    key = column_key(column or "expected")
    if column:
        refuse_unknown(key, sheet.columns, f"{sheet.path}: there is no column {quote(column)}.")
    taken = {}
    for number, row in sheet.rows.items():
        answers = _answers_in(row.pop(key, None), sheet.place(number))
        taken[number] = {KEY: answers if len(answers) > 1 else answers[0]} if answers else {}
    return taken


def _answers_in(cell: Any, place: str) -> list[str]:
    if isinstance(cell, str) and cell.lstrip().startswith('["'):
        with suppress(ValueError):
            cell = parse_json(cell)
    values = cell if isinstance(cell, list) else [cell]
    if any(isinstance(value, dict | list) for value in values):
        raise InputError(
            f"{place}: an expected answer is a text, a number or a list of them, not {quote(cell)}. "
            "For records, use kind: extraction."
        )
    return [text.replace("\r\n", "\n") for text in map(cell_text, values) if text]


def read_choices(given: Any, expected: Iterable[str], path: Path) -> dict[str, str]:
    """Give each choice with its description, if any. They are `given` in place, in a file, or by the cases."""
    where = f"{path}: choices"
    if given == FROM_CASES:
        # Sorted, so that the order of the cases neither changes the prompt nor hints at an answer.
        spelt = {bare(answer): answer for answer in sorted(expected, reverse=True)}
        given = [spelt[key] for key in sorted(spelt)]
    elif isinstance(given, str):
        file = path.parent / given
        if file.suffix.lower() in (".yaml", ".yml", ".json"):
            given = read_yaml(file)
        else:
            given = [line for line in read_text(file).splitlines() if line.strip()]
        where = str(file)
    if not isinstance(given, list | dict) or len(given) < 2:
        raise InputError(f"{where}: there must be a list of at least two choices.")
    choices: dict[str, str] = {}
    seen: dict[str, str] = {}
    for value in given:
        if isinstance(value, list | dict) or not (name := cell_text(value)):
            raise InputError(f"{where}: a choice is a text or a number, not {quote(value)}.")
        if bare(name) in seen:
            raise InputError(f"{where}: {quote(seen[bare(name)])} and {quote(name)} are the same choice.")
        seen[bare(name)], choices[name] = name, cell_text(given[value]) if isinstance(given, dict) else ""
    return choices
