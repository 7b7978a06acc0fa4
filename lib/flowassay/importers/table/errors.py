"""A table's columns of errors, and the rows in which an error kept the model from answering."""

import re
from collections.abc import Collection

from flowassay.endings import input_error
from flowassay.errors import InputError
from flowassay.importers.names import WORDS, words
from flowassay.importers.outages import CLIENT_ERROR, is_outage
from flowassay.inputs.cells import MISSING, is_filled, number_in
from flowassay.inputs.sheets import Sheet, cell_text

_WRONG = re.compile(
    r"wrong(?! api)|incorrect(?! api)|mismatch|pars(e|ing)|json|schema|validation|assert|\bexpected|hallucinat"
    r"|\bformat|syntax|refus(al|ed to)|missing (field|key)|off.by|execution|compil|tests? (fail|timed)|time limit"
    r"|(invalid|malformed|bad) (answer|output)",
    re.I,
)
_NO_ERROR = MISSING | {"0", "0.0", "false", "no", "no error", "no errors", "nil", "[]", "{}"}
_NO_ERROR |= {"200", "ok", "success", "pass", "passed", "completed", "done", "finished"}

Errors = dict[int, str]


def take_errors(sheet: Sheet, columns: Collection[str], flags: bool) -> tuple[Errors, list[str]]:
    """Move the errors in these columns out of the sheet. Return each row's text, and the columns that had them.

    A column that counts errors is a metric, and stays. Without `flags`, so does one of yes and no.
    """
    errors: Errors = {}
    taken = []
    for column in columns:
        parts = set(words(column))
        whole = bool(parts & WORDS.error) and parts <= WORDS.error | WORDS.provider | WORDS.beside_error
        if not whole and column not in WORDS.status:
            continue
        cells = sheet.cells(column).mapped(cell_text)
        texts = {text for text in cells.distinct() if text.casefold() not in _NO_ERROR}
        numbers = {number_in(text) for text in texts}
        if not whole:
            # A status holds other things too, so only its cells that speak of an error count.
            texts = {
                each for each in texts if each.lower() == "error" or is_outage(each) or input_error(each)
            }
        are_codes = bool(texts) and all(map(is_outage, texts)) and column not in ("errors", "result")
        are_flags = whole and flags and numbers <= {1} and "errors" not in parts
        if (texts and None in numbers) or are_codes or are_flags:
            taken.append(column)
            for number, text in cells.where(texts.__contains__).items():
                said = f"APIError {text}" if parts & WORDS.provider else text
                errors[number] = f"{errors.get(number, '')} {said}".strip()
                del sheet.data[column][number]
            if whole:
                del sheet.data[column]
    return errors, taken


def outages_among(sheet: Sheet, errors: Errors, columns: list[str], answers: list[str]) -> Errors:
    """Pick the errors that kept the model from answering. `answers` are the columns that an answer fills.

    A note about a wrong answer is no outage, and leaving its row out would flatter the arm.
    """
    signs = {
        text: (input_error(text) or CLIENT_ERROR.search(text), is_outage(text), _WRONG.search(text))
        for text in set(errors.values())
    }
    found = {}
    for number, text in errors.items():
        row, (certain, outage, wrong) = sheet.row(number), signs[text]
        answered = any(is_filled(row.get(name)) for name in answers)
        if "termination" in row:
            if cell_text(row["termination"]).casefold() == "provider_error":
                found[number] = text
        elif certain or (not wrong and (outage or not (answered or text.casefold() == "error"))):
            found[number] = text
        elif outage or not wrong or not answered:
            # The text is not shown, as it may hold a key.
            column, problem = columns[0], "may be an outage or a wrong answer"
            if wrong and not outage:
                problem = "is a wrong answer with no score"
            raise InputError(
                f"{sheet.place(number)}: {column} {problem}. If every error in that column kept the model from "
                f"answering, add --column error={column}. To use the rows' scores as they are, add --ignore {column}, "
                f"or --lower-is-better {column} if it is itself a score."
            )
    return found
