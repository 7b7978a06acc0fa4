"""Telling whether a logged input is that of a study's case."""

import re
import unicodedata
from contextlib import suppress

from flowassay.errors import InputError, quote
from flowassay.inputs.cells import is_filled, number_in
from flowassay.inputs.jsontext import parse_json, strings_in
from flowassay.records import Case, Study

# A spreadsheet cuts a cell at 32,767 characters.
_CUT_AFTER = 32_000


class StudyInputs:
    """The inputs of a study's cases, to hold logged ones against."""

    def __init__(self, study: Study) -> None:
        self._ids = {_unspaced(case.input): case.id for case in study.cases if case.input}

    def owner(self, logged: str) -> str | None:
        """Give the id of a case that has just this input, if there is one."""
        return self._ids.get(_unspaced(logged))

    def refuse_another(self, case: Case, logged: str, place: str, column: str = "input") -> None:
        """Refuse a logged input unless it is the case's, in any spacing, alone or inside a prompt."""
        if not (case.input and logged and is_filled(logged)) or _is_same(case.input, logged):
            return
        owner = self.owner(logged)
        if not owner and any(_stands_in(case.input, text) for text in (logged, *strings_in(_json(logged)))):
            return
        whose = f" It is the input of case {quote(owner)}." if owner else ""
        raise InputError(
            f"{place}: the input is {quote(logged)}, but the study's case {quote(case.id)} has "
            f"{quote(case.input)}.{whose} Mend the ids, or give the study that was answered. "
            f"If these are the same cases in other words, add --ignore {column}."
        )


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _unspaced(text: str) -> str:
    return _folded(text).replace(" ", "")


def _json(text: str) -> object:
    with suppress(ValueError):
        return parse_json(text) if text.lstrip().startswith(("{", "[")) else None
    return None


def _is_same(own: str, logged: str) -> bool:
    if logged == own or _unspaced(logged) == _unspaced(own):
        return True
    if len(logged) >= _CUT_AFTER and _unspaced(own).startswith(_unspaced(logged)):
        return True
    return any((value := read(own)) is not None and value == read(logged) for read in (number_in, _json))


def _stands_in(own: str, prompt: str) -> bool:
    """Tell whether the prompt holds the text, and not as part of a longer word, as "Q10" holds "Q1"."""
    own, prompt = _folded(own), _folded(prompt)
    start = -1
    while (start := prompt.find(own, start + 1)) >= 0:
        seams = prompt[:start][-1:] + own[:1], own[-1:] + prompt[start + len(own) :][:1]
        if not any(re.fullmatch("[a-z0-9]{2}", seam) for seam in seams):
            return True
    return False
