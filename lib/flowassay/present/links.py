"""Links into the trial browser. One that shows a count carries it, so that the browser can hold itself to it."""

import base64
import gzip
import hashlib
import re
from collections.abc import Callable, Mapping
from functools import partial
from html import escape
from numbers import Integral
from typing import Any
from urllib.parse import urlencode

import pandas as pd

from flowassay.runs.trialtables import KEY

__all__ = ["counted_in"]

Row = dict[str, Any]
Links = Mapping[str, Callable[[Row], dict[str, Any] | None]]

# The columns that say which trials a row is about, with the browser's filter for each.
_NAMING = {name: name for name in (*KEY, "metric", "error")} | {
    "termination": "ending",
    "scenario": "tag.scenario",
    "difficulty": "tag.difficulty",
}
_TWO_BY_TWO = ("both", "only_a", "only_b", "neither")


def packed(content: bytes) -> str:
    """Pack data for the browser. Base64 cannot close a tag, whatever an answer holds."""
    return base64.b64encode(gzip.compress(content, 3, mtime=0)).decode()


def trials_url(**filters: object) -> str:
    """Give the address, within the report, of the trial browser with those of the filters that are not None."""
    return f"#trials?{urlencode({name: value for name, value in filters.items() if value is not None})}"


def trials_link(text: object, **filters: Any) -> str:
    """Mark up text as a link to the trial browser. It is plain in a notebook, and the report makes it a link.

    `case`, `arm` and `repeat` open one trial. `among` is a table whose rows name the trials, for a choice that no
    filter can make. `trials` and `cases` are the counts that the link promises, and a text that is a whole number
    promises so many trials.
    """
    held = ""
    if isinstance(among := filters.get("among"), pd.DataFrame):
        filters["among"], held = hold(among)
    is_name = str(text) in [str(filters.get(name)) for name in KEY]
    if re.fullmatch(r"[0-9][0-9,]*", str(text)) and not is_name and not filters.keys() & {"trials", "cases"}:
        filters["trials"] = int(str(text).replace(",", ""))
    if 0 in (filters.get("trials"), filters.get("cases")):
        return escape(str(text))
    return f'<a data-href="{escape(trials_url(**filters))}">{escape(str(text))}</a>{held}'


def hold(rows: pd.DataFrame) -> tuple[str, str]:
    """Give a name for the trials of these rows, and the hidden markup from which the browser reads them."""
    trials = rows[KEY].astype(str).drop_duplicates()
    content = trials.to_json(orient="values", force_ascii=False).encode()
    name = hashlib.sha256(content).hexdigest()[:12]
    return name, f'<data hidden id="part-{name}" value="{packed(content)}"></data>'


def counted_in(rows: pd.DataFrame, column: str) -> Links:
    """Link each cell of a table of arms against the values of `column` to the very `rows` that it counts."""

    def cell(value: str, row: Row) -> dict[str, Any]:
        own = rows[(rows["arm"] == row["arm"]) & (rows[column] == value)]
        return {"among": own, "about": f"{column}: {value}"}

    return {value: partial(cell, value) for value in rows[column].dropna().unique()}


def cell_filters(row: Row, column: str, links: Links, given: Mapping[str, Any]) -> dict[str, Any] | None:
    """Give the filters to which a table's cell leads, or None if it is no link.

    They are those `given` for the whole table, those that the row's own columns name, and the column's `links`.
    """
    if column not in links and column not in ("arm", "case", "arm_a", "arm_b", "trials", *_TWO_BY_TWO):
        return None
    filters = {**given, **_named_by(row)}
    if column in links:
        if (own := links[column](row)) is None:
            return None
        filters |= own
    if _is_mean(row) and {"arm", "metric"} <= filters.keys() and column in ("arm", "trials"):
        counts = {name: row[name] for name in ("trials", "cases") if isinstance(row.get(name), Integral)}
        return {"counted": 1, **counts} | filters
    if column in links:
        return filters if isinstance(row[column], Integral) else {"trials": None} | filters
    if column in _TWO_BY_TWO:
        return (
            {**filters, "cell": column, "cases": row[column]}
            if {"beside", "metric"} <= filters.keys()
            else None
        )
    if column == "trials":
        # Any other column may narrow the row's trials in a way that is not known here.
        return filters if "arm" in filters and row.keys() - {"trials"} <= _NAMING.keys() else None
    return {"trials": None} | filters if pd.notna(row[column]) else None


def _is_mean(row: Row) -> bool:
    return row.keys() >= {"mean", "low", "high"}


def _named_by(row: Row) -> dict[str, Any]:
    named = {
        name: row[column]
        for column, name in _NAMING.items()
        if isinstance(row.get(column), str) or (column in KEY and isinstance(row.get(column), Integral))
    }
    if row.keys() >= {"tag", "level"}:
        named[f"tag.{row['tag']}"] = row["level"]
    pair = [row[column] for column in ("arm_a", "arm_b") if isinstance(row.get(column), str)]
    return dict(zip(("arm", "beside"), pair, strict=False)) | named
