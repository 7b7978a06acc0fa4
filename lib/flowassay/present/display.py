"""Everything that a notebook shows goes through here, so that text from users and models stays text."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from html import escape
from typing import Any
from urllib.parse import urlencode

import pandas as pd

from flowassay.present import sketches, words
from flowassay.present.templates import WEB
from flowassay.present.words import RATE
from flowassay.records import Metric

__all__ = ["RATE", "heading", "need", "say", "section", "show", "show_evidence", "show_two_by_two", "warn"]

STYLE = f"<style>{(WEB / 'content.css').read_text(encoding='utf-8')}</style>"
MOST_ROWS = 60
MOST_LEVEL_HEADS = 12
P_VALUES = ("p", "p_holm", "min_p")
LONGEST_TEXT = 6_000

Format = Callable[[Any], str]
Links = Mapping[str, Callable[[dict[str, Any]], dict[str, object]]]

# What has been shown in each folded section that is open, innermost last.
_folds: list[list[str]] = []


def wrapped(markup: str) -> str:
    """Give escaped markup its style. The classes keep JupyterLab's MathJax away from dollar signs."""
    return f'{STYLE}<div class="flowassay tex2jax_ignore mathjax_ignore">{markup}</div>'


def show_markup(markup: str) -> None:
    """Show markup that is escaped already."""
    from IPython.display import HTML, display

    if _folds:
        _folds[-1].append(markup)
    else:
        display(HTML(wrapped(markup)))


def _folded(label: str, markup: str) -> str:
    return f"<details><summary>{escape(label)}</summary>{markup}</details>"


def trials_url(**filters: object) -> str:
    """Give the address, within the report, of the trial browser with these filters."""
    return f"#trials?{urlencode(filters)}"


def trials_link(text: object, **filters: object) -> str:
    """Mark up text as a link to the trial browser.

    It is plain in a notebook, and the report, which has the browser, makes it a link.
    """
    return f'<a data-href="{escape(trials_url(**filters))}">{escape(str(text))}</a>'


def say(*paragraphs: str, lead: bool = False) -> None:
    """Show paragraphs of plain text, leaving out the empty ones. `lead` makes the first stand out."""
    styles = ["lead" if lead and not index else "" for index in range(len(paragraphs))]
    if markup := "".join(map(paragraph, paragraphs, styles)):
        show_markup(markup)


def warn(*paragraphs: str) -> None:
    """Show paragraphs of plain text as warnings."""
    if markup := "".join(paragraph(text, "warning") for text in paragraphs):
        show_markup(markup)


def paragraph(text: str, style: str = "") -> str:
    """Escape text as a paragraph, or as nothing if it is empty."""
    opening = f'<p class="{style}">' if style else "<p>"
    return f"{opening}{escape(text)}</p>" if text else ""


def heading(text: str) -> None:
    """Show plain text as a small heading."""
    show_markup(f"<h3>{escape(text)}</h3>")


@contextmanager
def section(title: str, folded: bool = False) -> Iterator[None]:
    """Put what is said and shown within a `with` block under a heading, or fold it away behind that title."""
    if not folded:
        heading(title)
        yield
        return
    _folds.append([])
    try:
        yield
    finally:
        markup = "".join(_folds.pop())
    show_markup(_folded(title, markup))


def need(condition: object, what: str) -> None:
    """End the stage unless the `condition` holds, with one line that says `what` it would need."""
    if not condition:
        show_markup(f'<p class="needs">This stage needs {escape(what)}.</p>')
        raise SystemExit(0)  # papermill takes this for a clean stop


def show(
    table: pd.DataFrame,
    folded: str = "",
    links: Links | None = None,
    scale: Metric | None = None,
    intervals: bool = False,
    **formats: Format,
) -> None:
    """Show the first 60 rows of a table, with its index if that has a name. An empty one shows nothing.

    With `folded` it hides behind that label. `links` maps a column to a function from the row to the filters of
    the trial browser, to which an `arm` or a `case` leads anyway. With a metric as `scale`, fractional columns
    other than p-values are written as its values. Other keywords name a column, and give a function to format it.
    With `intervals`, every row is shown, with a picture of its `mean` or `difference` between its `low` and `high`.
    """
    table = with_index(table)
    if scale:
        signed = ("difference", "low", "high") if "difference" in table else ()
        for column in table.select_dtypes(float).columns.difference(P_VALUES):
            formats.setdefault(
                column, partial(words.signed if column in signed else words.amount, metric=scale)
            )
    chosen = {"metric": scale.name} if scale and scale is not RATE else {}
    links = {"arm": lambda row: {"arm": row["arm"], **chosen}, **(links or {})}
    if not table.empty:
        pictures = sketches.intervals(table, scale) if intervals else None
        markup = table_markup(
            table.drop(columns="real") if pictures and "real" in table else table, links, pictures, **formats
        )
        show_markup(_folded(folded, markup) if folded else markup)


def show_shaded(texts: pd.DataFrame, shades: pd.DataFrame, title: str = "") -> None:
    """Show a whole table of `texts`, each as dark as its one of the `shades`, which run from 0 to 1."""
    head = "".join(f"<th><span>{escape(str(column))}</span></th>" for column in texts)
    body = "".join(
        f"<tr><th>{escape(str(label))}</th>{''.join(map(sketches.shaded_cell, row, own))}</tr>"
        for label, row, own in zip(texts.index, texts.to_numpy(), shades.to_numpy(float), strict=True)
    )
    style = "table shaded upright" if len(texts.columns) > MOST_LEVEL_HEADS else "table shaded"
    table = f"<table><thead><tr><td></td>{head}</tr></thead><tbody>{body}</tbody></table>"
    show_markup(f'{paragraph(title)}<div class="{style}">{table}</div>')


def with_index(table: pd.DataFrame) -> pd.DataFrame:
    """Turn the named levels of a table's index into its first columns."""
    named = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(named) if named else table


def table_markup(
    table: pd.DataFrame, links: Links | None = None, pictures: list[str] | None = None, /, **formats: Format
) -> str:
    """Escape a table as markup, with any `pictures` as a last column. The other arguments are those of `show`."""
    shown = table if pictures else table.head(MOST_ROWS)
    ends = [f"<td>{each}</td>" for each in pictures] if pictures else [""] * len(shown)
    links = {"case": lambda row: {"case": row["case"]}, **(links or {})}
    aligns = {
        column: ' class="number"' if pd.api.types.is_numeric_dtype(shown[column]) or column in formats else ""
        for column in shown
    }

    def cell(row: dict[str, Any], column: str) -> str:
        text = _cell(row[column], formats.get(column), column)
        content = trials_link(text, **links[column](row)) if column in links else escape(text)
        return f"<td{aligns[column]}>{content}</td>"

    head = "".join(f"<th{aligns[column]}>{escape(str(column).replace('_', ' '))}</th>" for column in shown)
    head += "<th></th>" if pictures else ""
    body = "".join(
        f"<tr>{''.join(cell(row, column) for column in row)}{end}</tr>"
        for row, end in zip(shown.to_dict("records"), ends, strict=True)
    )
    more = (
        paragraph(f"The first {MOST_ROWS} of {len(table):,} rows.", "note") if len(table) > len(shown) else ""
    )
    return (
        f'<div class="table"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>{more}'
    )


def _cell(value: Any, formatter: Format | None, column: str) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    if pd.isna(value):
        return words.NOT_RECORDED
    if formatter or column in P_VALUES:
        return (formatter or words.p_value)(value)
    return words.number(value) if type(value) in (int, float) else str(value)[:500]


def show_two_by_two(row: Mapping[str, Any]) -> None:
    """Show a row of `two_by_two` as a table. A count of cases leads to those cases."""

    def cell(column: str) -> str:
        return trials_link(row[column], metric=row["metric"], a=row["arm_a"], b=row["arm_b"], cell=column)

    show_markup(
        f'<div class="two-by-two"><table><tr><td></td><th>{escape(row["arm_b"])} passes</th><th>fails</th></tr>'
        f"<tr><th>{escape(row['arm_a'])} passes</th><td>{cell('both')}</td><td><b>{cell('only_a')}</b></td></tr>"
        f"<tr><th>fails</th><td><b>{cell('only_b')}</b></td><td>{cell('neither')}</td></tr></table></div>"
    )


def show_evidence(label: str, claim: str, texts: Mapping[str, str | None], case: str = "") -> None:
    """Show a `claim` under a `label`, with the named `texts` folded away.

    With `case`, the label leads to its trials.
    """
    title = trials_link(label, case=case) if case else escape(label)
    folded = "".join(
        _folded(name, f"<pre>{escape(shortened(text or '(empty)'))}</pre>") for name, text in texts.items()
    )
    show_markup(f'<div class="evidence"><p class="note">{title}</p><p>{escape(claim)}</p>{folded}</div>')


def shortened(text: str, longest: int = LONGEST_TEXT) -> str:
    """Cut a long text, and say how much is left out."""
    cut = len(text) - longest
    return f"{text[:longest]}\n… and {cut:,} more characters" if cut > 0 else text
