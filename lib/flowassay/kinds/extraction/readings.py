"""Expected values that a spreadsheet has changed: percentages, rounded numbers, and codes that lost their zeros."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from flowassay.errors import InputError, quote
from flowassay.inputs.documents import MOST_BYTES, page_texts
from flowassay.inputs.fields import Field
from flowassay.inputs.files import read_bytes
from flowassay.inputs.jsontext import tidy
from flowassay.inputs.numberformats import as_shown, is_percent
from flowassay.inputs.sheets import Sheet, cell_text
from flowassay.study.attachments import FILE_COLUMNS, names_in

_POINTS = re.compile(r"per ?cent(?!er|re)|pct|pro[zc]ent|pourcent|porcent|百分|%", re.I)
_SHARE = re.compile(
    r"fraction|\bratio\b|proportion|decimal(?!s| place)|\b0[.,]\d|\b0 ?(to|and|-|–|\.\.) ?1\b", re.I
)
_SHORTENED = re.compile(r"\d[.,]\d+E\+(1[1-9]|[2-9]\d)")
# The shortest codes are those that have lost zeros, if any has, so these many inputs settle a column.
_INPUTS_SEARCHED = 10

Allows = Callable[[Any, Field], bool]


class Leaf(NamedTuple):
    """One expected value: its `row`, the `cell` as it was read, its typed `value`, and a workbook's format."""

    row: int
    cell: Any
    value: Any
    number_format: str = ""

    @property
    def is_percent(self) -> bool:
        return is_percent(self.number_format) or str(self.cell).strip().endswith(("%", "％"))


def meanings(leaves: list[Leaf], field: Field, sheet: Sheet, allows: Allows) -> dict[Leaf, Any]:
    """Give what these leaves of one field stand for. One that can mean several values accepts any of them."""
    if field.types - {"null"} == {"string"}:
        options = _texts(leaves, field, sheet, allows)
    else:
        options = _numbers(
            [each for each in leaves if type(each.value) in (int, float)], field, sheet, allows
        )
    meant = {}
    for leaf, values in options.items():
        values = list(dict.fromkeys(values))
        if len(values) > 1:
            values = [each for each in values if allows(each, field)] or values[:1]
        meant[leaf] = {"any_of": values} if len(values) > 1 else values[0]
    return meant


def _numbers(leaves: list[Leaf], field: Field, sheet: Sheet, allows: Allows) -> dict[Leaf, list[Any]]:
    def values(leaf: Leaf, factor: int) -> list[Any]:
        shown, held = as_shown(leaf.value, leaf.number_format), Decimal(f"{leaf.value:.15g}")
        if factor == 1 and shown in (None, held):
            return [leaf.value]
        return [tidy(float(each * factor)) for each in (shown, held) if each is not None]

    percents = [leaf for leaf in leaves if leaf.is_percent and leaf.value]
    factors = [
        factor
        for factor in (100, 1)
        if all(any(allows(each, field) for each in values(leaf, factor)) for leaf in percents)
    ]
    if len(factors) != 1:
        factors = _factors_described(field)
    if percents and len(factors) > 1:
        points, share = (values(percents[0], factor)[0] for factor in factors)
        _say(
            f"{sheet.place(percents[0].row)}: the expected {field.path} is {points}%, and the schema does not say "
            f"whether that is {points} or {share}, so both count as right. To settle it, give the field a maximum "
            "of 100 or of 1."
        )
    return {
        leaf: [each for factor in (factors if leaf.is_percent else [1]) for each in values(leaf, factor)]
        for leaf in leaves
    }


def _factors_described(field: Field) -> list[int]:
    """Tell whether the field has 19% as 19, as 0.19 or as either, by its range or else by its name and description."""
    limits = [part[key] for part in field.parts for key in ("maximum", "exclusiveMaximum") if key in part]
    most = max((each for each in limits if type(each) in (int, float)), default=None)
    if most == 1:
        return [1]
    if most == 100 or field.types - {"null"} == {"integer"}:
        return [100]
    texts = [field.keys[-1], *(part.get(key, "") for part in field.parts for key in ("title", "description"))]
    said = " ".join(map(str, texts)).replace("_", " ")
    return [factor for factor, words in ((100, _POINTS), (1, _SHARE)) if words.search(said)] or [100, 1]


def _texts(leaves: list[Leaf], field: Field, sheet: Sheet, allows: Allows) -> dict[Leaf, list[Any]]:
    options: dict[Leaf, list[Any]] = {}
    for leaf in leaves:
        if sheet.separator and _SHORTENED.fullmatch(str(leaf.value)):
            raise InputError(
                f"{sheet.place(leaf.row)}: the expected {field.path} is {quote(leaf.value)}, which a spreadsheet "
                "has made of a long number. Format the column as text, and enter its values again."
            )
        if leaf.number_format and (shown := as_shown(leaf.cell, leaf.number_format)) is not None:
            options[leaf] = [f"{shown.scaleb(2):f}%" if leaf.is_percent else f"{shown:f}", leaf.value]
    codes = [leaf for leaf in leaves if re.fullmatch("[0-9]+", str(leaf.value))]
    # A code that is stored as text, or stands beside one that has its zeros, is as it was typed.
    codes = [leaf for leaf in codes if sheet.separator or not isinstance(leaf.cell, str)]
    if not any(re.match("0.", leaf.value) for leaf in codes):
        options |= _with_zeros(codes, field, sheet, allows)
    return options


def _with_zeros(codes: list[Leaf], field: Field, sheet: Sheet, allows: Allows) -> dict[Leaf, list[Any]]:
    """Give codes their leading zeros again, as the schema demands them or as the cases' inputs have them."""
    restored: dict[Leaf, list[Any]] = {}
    unread = []
    for searched, leaf in enumerate(sorted(codes, key=lambda each: len(each.value))):
        if searched >= _INPUTS_SEARCHED and not restored:
            break
        if not allows(leaf.value, field):
            fitting = [each for width in range(2, 31) if allows(each := leaf.value.zfill(width), field)]
            restored |= {leaf: fitting} if len(fitting) == 1 else {}
            continue
        text = "\n".join(_inputs(sheet.rows[leaf.row], sheet, leaf.row))
        # The 05 of a date or a time is no code.
        found = set(re.findall(rf"(?<!\d)(?<!\d[-.,:/])0*{leaf.value}(?![-.,:/]?\d)", text))
        if padded := [each for each in sorted(found - {leaf.value}) if allows(each, field)]:
            restored[leaf] = [*padded, leaf.value]
        elif not text.strip() and allows(f"0{leaf.value}", field):
            unread.append(leaf)
    advice = "To settle it, format the column as text, and type the values as an answer must give them."
    if either := next((leaf for leaf, values in restored.items() if len(values) > 1), None):
        _say(
            f"{sheet.place(either.row)}: the expected {field.path} is {quote(either.value)}, and the input has "
            f"{quote(restored[either][0])}. Spreadsheets drop leading zeros, so both count as right. {advice}"
        )
    elif unread:
        _say(
            f"{sheet.place(unread[0].row)}: the expected {field.path} is {quote(unread[0].value)}, and no value "
            "in its column starts with 0. Spreadsheets drop leading zeros, and the input has no text to check "
            "that against. If they were dropped, right answers will fail."
        )
    return restored


def _inputs(row: Mapping[str, Any], sheet: Sheet, number: int) -> Iterator[str]:
    """Give a case's text, and that of its PDFs. A file that cannot be read is refused when it is attached."""
    yield from (cell_text(row.get(column)) for column in ("input", "messages"))
    for name in (name for column in FILE_COLUMNS for name in names_in(row.get(column), sheet, number)):
        with suppress(InputError, ValueError):
            yield from page_texts(read_bytes(sheet.path.parent / name, MOST_BYTES))


def _say(note: str) -> None:
    print(note, file=sys.stderr)
