"""Errors that another tool recorded: which are outages, and how they are stored."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from flowassay.errors import InputError, input_error
from flowassay.importers.names import words
from flowassay.inputs.cells import MISSING, number_in
from flowassay.inputs.sheets import Sheet, cell_text
from flowassay.records import Step, Trial

# A tool's own message can hold a provider's whole reply, and with it a key.
FAILED = "The tool that wrote the log recorded an error here."

# A client library's own name for the error settles it, whatever the rest of the message says.
_CLIENT = re.compile(
    r"(RateLimit|API\w*|Authentication|PermissionDenied|InternalServer|ServiceUnavailable|BadRequest|Overloaded"
    r"|Connect(ion)?|HTTP(Status)?)(Error|Exception)|Error code: [45]\d\d"
)
_OUTAGE = re.compile(
    r"rate.?limit|too many requests|\bquota\b|_quota|overloaded|timed?.?out|deadline.?exceeded|bad gateway|outage"
    r"|(service|model|server|provider|temporarily).?(is )?(unavailable|down|busy)|resource.?exhausted|throttl"
    r"|connection.?(reset|refused|closed|aborted|lost)|(cannot|could not|failed to|unable to) connect|\bECONN"
    r"|(api|server|provider|http|service|upstream|internal|infrastructure|network|connection|authentication|request)"
    r".?(call.)?(error|exception|fail)|401 unauthori|403 forbidden|(api|bad).?key|^unauthori[sz]ed$|^unavailable$"
    r"|(http|status|code|error)\W*(40[0-48]|429|5[02]\d)\b|^(40[0-48]|429|5[02]\d)(\.0)?$|超时|限流",
    re.I,
)
_WRONG = re.compile(
    r"wrong(?! api)|incorrect(?! api)|mismatch|pars(e|ing)|json|schema|validation|assert|\bexpected|hallucinat"
    r"|\bformat|syntax|refus(al|ed to)|missing (field|key)|off.by|execution|compil|tests? (fail|timed)|time limit"
    r"|(invalid|malformed|bad) (answer|output)",
    re.I,
)
_NO_ERROR = MISSING | {"0", "0.0", "false", "no", "no error", "no errors", "nil", "[]", "{}"}
_NO_ERROR |= {"200", "ok", "success", "pass", "passed", "completed", "done", "finished"}
_ERROR_WORDS = {"error", "errors", "err", "exception", "outage", "错误", "错误信息"}
_OF_THE_PROVIDER = {"api", "provider", "http", "request", "server", "infra", "outage"}
_BESIDE = {
    "message",
    "msg",
    "type",
    "code",
    "text",
    "detail",
    "details",
    "name",
    "class",
    "has",
    "is",
    "last",
}
# These hold other things too, so only their cells that speak of an error count.
_STATUSES = (
    "status",
    "state",
    "result",
    "outcome",
    "status_code",
    "http_status",
    "failure",
    "failure_reason",
)


def is_outage(text: str) -> bool:
    return bool(_CLIENT.search(text) or _OUTAGE.search(text))


def ended_in_error(finish_reason: str | None) -> bool:
    """Whether a finish reason says that the provider broke off."""
    reason = (finish_reason or "").casefold()
    return bool(reason) and (reason in ("error", "failed", "exception") or is_outage(reason))


def error_step(text: str) -> Step:
    """The step for an error. Of its text, only the name of an error that the input caused is kept."""
    name = input_error(text)
    return Step("imported", error=f"{name}: {FAILED}" if name else FAILED)


def error_trial(case: str, arm: str, repeat: int, text: str) -> Trial:
    return Trial(case, arm, repeat, "", "imported", [error_step(text)], None, "provider_error")


def take_errors(sheet: Sheet, columns: Collection[str], flags: bool) -> tuple[dict[int, str], list[str]]:
    """Move the errors in these columns out of the sheet. Returns each row's text, and the columns that had them.

    A column that counts errors is a metric, and stays. Without `flags`, so does one of yes and no.
    """
    errors: dict[int, str] = {}
    taken = []
    for column in columns:
        parts = set(words(column))
        whole = bool(parts & _ERROR_WORDS) and parts <= _ERROR_WORDS | _OF_THE_PROVIDER | _BESIDE
        if not whole and column not in _STATUSES:
            continue
        cells = {number: cell_text(row[column]) for number, row in sheet.rows.items() if column in row}
        texts = {text for text in set(cells.values()) if text.casefold() not in _NO_ERROR}
        numbers = {number_in(text) for text in texts}
        if not whole:
            texts = {
                text for text in texts if text.casefold() == "error" or is_outage(text) or input_error(text)
            }
        if None not in numbers:
            are_codes = bool(texts) and all(map(is_outage, texts)) and column not in ("errors", "result")
            are_flags = whole and flags and numbers <= {1} and "errors" not in parts
            if not are_codes and not are_flags:
                continue
        elif not texts:
            continue
        for number, text in cells.items():
            if text in texts:
                said = f"APIError {text}" if parts & _OF_THE_PROVIDER else text
                errors[number] = f"{errors.get(number, '')} {said}".strip()
            if whole or text in texts:
                del sheet.rows[number][column]
        taken.append(column)
    return errors, taken


def outages_among(sheet: Sheet, errors: Mapping[int, str], column: str, answers: Collection[str]) -> set[int]:
    """The rows whose error kept the model from answering. `answers` are the columns that an answer fills.

    A note about a wrong answer is no outage, and leaving its row out would flatter the arm.
    """
    signs = {
        text: (bool(input_error(text) or _CLIENT.search(text)), is_outage(text), bool(_WRONG.search(text)))
        for text in set(errors.values())
    }
    found = set()
    for number, text in errors.items():
        row = sheet.rows[number]
        certain, outage, wrong = signs[text]
        answered = any(_holds(row.get(name)) for name in answers)
        if "termination" in row:
            if cell_text(row["termination"]).casefold() == "provider_error":
                found.add(number)
        elif certain or (not wrong and (outage or not (answered or text.casefold() == "error"))):
            found.add(number)
        elif outage or not wrong or not answered:
            # The text is not shown, as it may hold a key.
            problem = (
                "may be an outage or a wrong answer"
                if outage or not wrong
                else "is a wrong answer with no score"
            )
            raise InputError(
                f"{sheet.place(number)}: {column} {problem}. If every error in that column kept the model from "
                f"answering, add --column error={column}. To use the rows' scores as they are, add --ignore {column}, "
                f"or --lower-is-better {column} if it is itself a score."
            )
    return found


def _holds(cell: Any) -> bool:
    return cell is not None and cell_text(cell).casefold() not in MISSING
