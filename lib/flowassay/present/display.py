"""Everything that a notebook shows goes through here, so that text from users and models stays text."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from html import escape
from numbers import Real
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from flowassay.errors import stops_run_all
from flowassay.present import sketches, words
from flowassay.present.links import Links, cell_filters, hold, trials_link
from flowassay.present.templates import WEB
from flowassay.present.words import RATE
from flowassay.records import Metric
from flowassay.stats import ALPHA

__all__ = [
    "RATE",
    "heading",
    "need",
    "say",
    "say_only",
    "section",
    "show",
    "show_evidence",
    "show_two_by_two",
    "warn",
]

STYLE = f"<style>{(WEB / 'content.css').read_text(encoding='utf-8')}</style>"
MOST_ROWS = 60
MOST_LEVEL_HEADS = 12
P_VALUES = ("p", "p_holm", "min_p")
_NOT_AMOUNTS = (*P_VALUES, "tier", "alpha")
LONGEST_TEXT = 6_000

Format = Callable[[Any], str]
Names = Mapping[str, Metric | str]

_OUR_NUMBERS: dict[str, Format] = {**dict.fromkeys(P_VALUES, words.p_value), "tier": words.standing}
_OUR_TEXTS: dict[str, Format] = {"termination": words.plain, "error": words.error}

# What has been shown in each folded section that is open, innermost last.
_folds: list[list[str]] = []
# papermill takes an error of this name for a clean stop. IPython would answer the real one with a warning.
_StageEnded = type("SystemExit", (Exception,), {"_render_traceback_": lambda _: ["The stage ends here."]})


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


def folded_text(label: str, text: str) -> str:
    """Escape a text, and fold it away behind its label."""
    return _folded(label, f"<pre>{escape(text)}</pre>")


def say(*paragraphs: str, lead: bool = False) -> None:
    """Show paragraphs of plain text, leaving out the empty ones. `lead` makes the first stand out."""
    styles = ["lead" if lead and not index else "" for index in range(len(paragraphs))]
    if markup := "".join(map(paragraph, paragraphs, styles)):
        show_markup(markup)


def say_only(sentence: str) -> None:
    """Show the one sentence of a section that has nothing else to say. The page then leaves out its method."""
    if sentence:
        show_markup(paragraph(sentence, "only"))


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
        _end_stage()


def _end_stage() -> NoReturn:
    """Stop the notebook without a traceback, and without IPython's advice on how to exit."""
    from IPython.core.getipython import get_ipython

    if not (shell := get_ipython()):
        raise SystemExit(0)
    if stops_run_all():
        shell.set_custom_exc((_StageEnded,), lambda *_, **__: None)
    raise _StageEnded


def show(
    table: pd.DataFrame,
    folded: str = "",
    links: Links | None = None,
    scale: Metric | None = None,
    intervals: bool = False,
    names: Iterable[Metric | str] = (),
    inapplicable: Mapping[str, Any] | None = None,
    among: pd.DataFrame | None = None,
    **formats: Format,
) -> None:
    """Show the first 60 rows of a table, with its index if that has a name. An empty one shows nothing.

    With `folded` it hides behind that label. An arm, a case or a count of trials leads to the trials that its row
    names, and `links` maps a column to a function from the row to further filters. For a table that was made from
    only some of the scores, give those as `among`. With a metric as `scale`, fractional columns
    other than p-values are written as its values. Other keywords name a column, and give a function to format it.
    With `intervals`, every row is shown, with a picture of its `mean` or `difference` between its `low` and `high`.

    Our names for columns and endings are put into words, and `low` and `high` become one interval, which is of
    95% unless there is a column `alpha`. `names` are the metrics, and the user's own names such as arms, that
    stand as columns or in a column `metric`. An empty cell reads "not measured", or "does not apply" in the rows
    that `inapplicable` marks for its column (True marks all). A column that is empty throughout is left out. In a
    table with a row for each arm, what is 0 or 100% for all goes into a sentence, as does a table of equal rows.
    """
    table = with_index(table)
    if table.empty:
        return
    names = [*names, *(table.columns if table.columns.name == "arm" else ())]
    own = {each.name if isinstance(each, Metric) else each: each for each in names}
    formats = _formats(table, scale, own) | formats
    given, held = {"metric": scale.name} if scale and scale is not RATE else {}, ""
    if among is not None:
        given["among"], held = hold(among)
    leads = partial(cell_filters, links=links or {}, given=given)
    pictures = sketches.intervals(table, scale) if intervals else None
    texts = _texts(
        table.drop(columns="real", errors="ignore") if pictures else table,
        len(table) if pictures else MOST_ROWS,
        formats,
        own,
        inapplicable or {},
    )
    heads = {column: _head(table, column, own) for column in texts}
    alike = _alike(table, texts)
    said = "; ".join(f"{heads[column]} {texts[column].iloc[0]}" for column in alike)
    if alike and len(alike) == len(texts.columns) - 1:
        arms = words.listing(texts["arm"]) if len(texts) <= words.MOST_NAMED else f"{len(texts)} arms"
        markup = paragraph(f"The same for {arms}: {said}.", "only")
    else:
        markup = _markup(table, texts.drop(columns=alike), heads, leads, pictures, formats)
        markup += paragraph(said and f"In every row: {said}.", "note") + held
    show_markup(_folded(folded, markup) if folded else markup)


def _formats(table: pd.DataFrame, scale: Metric | None, own: Names) -> dict[str, Format]:
    """Write each metric's column on its own scale, and the other fractions on the table's."""
    formats: dict[str, Format] = {}
    signed = ("difference", "low", "high") if "difference" in table else ()
    for column in table.select_dtypes(float):
        if isinstance(metric := own.get(column), Metric):
            formats[column] = partial(words.amount, metric=metric)
        elif scale and (column in own or column not in _NOT_AMOUNTS):
            formats[column] = partial(words.signed if column in signed else words.amount, metric=scale)
    return formats


def _texts(
    table: pd.DataFrame, rows: int, formats: Mapping[str, Format], own: Names, inapplicable: Mapping[str, Any]
) -> pd.DataFrame:
    """Write the cells of the first `rows`, in the columns that have any value."""
    shown, texts = table.head(rows), {}
    for column in table.columns[table.notna().any()]:
        metric = own.get(column)
        expected = inapplicable.get(column, isinstance(metric, Metric) and metric.group == "habit")
        # A user's tag, which is text, may well be called "tier", and a user's metric "error".
        ours = _OUR_NUMBERS if _is_numeric(table[column]) else _OUR_TEXTS
        write = formats.get(column) or (None if column in own else ours.get(column))
        if column == "metric":
            write = write or (lambda name: _own_name(own.get(name, name)))
        texts[column] = [
            _cell(value, write, is_expected)
            for value, is_expected in zip(shown[column], np.broadcast_to(expected, len(table)), strict=False)
        ]
    if {"low", "high"} <= texts.keys() - own.keys():
        ends = zip(texts["low"], texts.pop("high"), shown["low"].isna() & shown["high"].isna(), strict=True)
        texts["low"] = ["not known" if unknown else f"{low} to {high}" for low, high, unknown in ends]
    if "alpha" not in own:
        texts.pop("alpha", None)
    return pd.DataFrame(texts, dtype=object)


def _is_numeric(column: pd.Series) -> bool:
    return bool(pd.api.types.is_numeric_dtype(column.infer_objects()))


def _own_name(name: Metric | str) -> str:
    return words.label(name) if isinstance(name, Metric) else str(name)


def _head(table: pd.DataFrame, column: str, own: Names) -> str:
    if column in own:
        return _own_name(own[column])
    if column == "low" and "high" in table and table["high"].notna().any():
        return f"{100 * (1 - (table['alpha'].iloc[0] if 'alpha' in table else ALPHA)):g}% interval"
    is_a_tag = column == "tier" and not _is_numeric(table[column])
    return column if is_a_tag else words.plain(str(column))


def _alike(table: pd.DataFrame, texts: pd.DataFrame) -> list[str]:
    """Find the columns of a table of arms that a sentence says better: all if its rows are equal."""
    if not 1 < len(table) == len(texts) or list(texts)[:1] != ["arm"] or not table["arm"].is_unique:
        return []
    same = [column for column in texts.columns[1:] if texts[column].nunique() == 1]
    if len(same) == len(texts.columns) - 1:
        return same
    estimates = ("mean", "difference", "p", "p_holm")  # These are read with their intervals.
    return [
        column
        for column in same
        if column not in estimates and re.fullmatch(r"0(\.0+)?%?|100(\.0)?%", texts[column].iloc[0])
    ]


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


def table_markup(table: pd.DataFrame) -> str:
    """Escape a table as markup, with our names in words."""
    texts = _texts(table, MOST_ROWS, {}, {}, {})
    return _markup(
        table, texts, {column: _head(table, column, {}) for column in texts}, lambda *_: None, None, {}
    )


def _markup(
    table: pd.DataFrame,
    texts: pd.DataFrame,
    heads: Mapping[str, str],
    leads: Callable[[dict[str, Any], str], dict[str, Any] | None],
    pictures: list[str] | None,
    formats: Mapping[str, Format],
) -> str:
    """Escape the `texts` of a table's first rows, with any `pictures` as a last column."""
    ends = [f"<td>{each}</td>" for each in pictures] if pictures else [""] * len(texts)
    numbers = {*table.select_dtypes("number"), *formats} - {"tier"}
    aligns = {column: ' class="number"' if column in numbers else "" for column in texts}

    def cell(row: dict[str, Any], column: str, text: str) -> str:
        filters = leads(row, column)
        content = escape(text) if filters is None else trials_link(text, **filters)
        return f"<td{aligns[column]}>{content}</td>"

    head = "".join(f"<th{aligns[column]}>{escape(heads[column])}</th>" for column in texts)
    head += "<th></th>" if pictures else ""
    rows = zip(table.head(len(texts)).to_dict("records"), texts.to_dict("records"), ends, strict=True)
    body = "".join(
        f"<tr>{''.join(cell(row, *each) for each in written.items())}{end}</tr>" for row, written, end in rows
    )
    more = (
        paragraph(f"The first {MOST_ROWS} of {len(table):,} rows.", "note") if len(table) > len(texts) else ""
    )
    return (
        f'<div class="table"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>{more}'
    )


def _cell(value: Any, formatter: Format | None, is_expected: bool) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    if pd.isna(value):
        return words.DOES_NOT_APPLY if is_expected else words.NOT_MEASURED
    if formatter:
        return formatter(value)
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return words.number(float(value)) if isinstance(value, Real) else str(value)[:500]


def show_two_by_two(row: Mapping[str, Any]) -> None:
    """Show a row of `two_by_two` as a table. A count of cases leads to those cases."""

    def cell(column: str) -> str:
        return trials_link(f"{row[column]:,}", **(cell_filters(dict(row), column, {}, {}) or {}))

    show_markup(
        f'<div class="two-by-two"><table><tr><td></td><th>{escape(row["arm_b"])} passes</th><th>fails</th></tr>'
        f"<tr><th>{escape(row['arm_a'])} passes</th><td>{cell('both')}</td><td><b>{cell('only_a')}</b></td></tr>"
        f"<tr><th>fails</th><td><b>{cell('only_b')}</b></td><td>{cell('neither')}</td></tr></table></div>"
    )


def show_evidence(
    label: str, claim: str, texts: Mapping[str, str | None], case: str = "", **filters: Any
) -> None:
    """Show a `claim` under a `label`, with the named `texts` folded away.

    With `case`, the label leads to its trials, and with an `arm` and a `repeat` as well to that one trial.
    """
    title = trials_link(label, case=case, **filters) if case else escape(label)
    folded = "".join(folded_text(name, shortened(text or "(empty)")) for name, text in texts.items())
    show_markup(f'<div class="evidence"><p class="note">{title}</p><p>{escape(claim)}</p>{folded}</div>')


def shortened(text: str, longest: int = LONGEST_TEXT) -> str:
    """Cut a long text, and say how much is left out."""
    cut = len(text) - longest
    return f"{text[:longest]}\n… and {cut:,} more characters" if cut > 0 else text
