"""Everything that a notebook shows goes through here, so that text from users and models stays text."""

from collections.abc import Callable, Mapping
from html import escape
from typing import Any

import pandas as pd
from IPython.display import HTML, display

from flowassay.kind import Metric
from flowassay.present import words

MOST_ROWS = 60
LONGEST_TEXT = 6_000

Format = Callable[[Any], str]


def _show(markup: str) -> None:
    # The classes keep JupyterLab's MathJax away from dollar signs.
    display(HTML(f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'))


def say(*paragraphs: str, lead: bool = False) -> None:
    """`lead` makes the first paragraph stand out."""
    tags = ['p class="lead"' if lead and not index else "p" for index in range(len(paragraphs))]
    if markup := "".join(
        f"<{tag}>{escape(text)}</p>" for tag, text in zip(tags, paragraphs, strict=True) if text
    ):
        _show(markup)


def heading(text: str) -> None:
    _show(f"<h3>{escape(text)}</h3>")


def need(condition: object, what: str) -> None:
    """End a stage that has nothing to work on, with one line that says what it would need."""
    if not condition:
        _show(f'<p class="needs">This stage needs {escape(what)}.</p>')
        raise SystemExit(0)  # papermill takes this for a clean stop


def show(table: pd.DataFrame, folded: str = "", **formats: Format) -> None:
    """A table, without its index. With `folded` it hides behind that label."""
    if table.empty:
        return
    shown = table.head(MOST_ROWS)
    aligns = [
        ' class="number"' if pd.api.types.is_numeric_dtype(shown[column]) or column in formats else ""
        for column in shown
    ]
    titles = (escape(str(column).replace("_", " ")) for column in shown)
    head = "".join(f"<th{align}>{title}</th>" for title, align in zip(titles, aligns, strict=True))
    rows = (
        "".join(
            f"<td{align}>{escape(_cell(value, formats.get(column), column))}</td>"
            for (column, value), align in zip(row.items(), aligns, strict=True)
        )
        for row in shown.to_dict("records")
    )
    markup = f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(f'<tr>{row}</tr>' for row in rows)}</tbody></table>"
    markup = f'<div class="table">{markup}</div>'
    if len(table) > MOST_ROWS:
        markup += f'<p class="note">The first {MOST_ROWS} of {len(table):,} rows.</p>'
    _show(f"<details><summary>{escape(folded)}</summary>{markup}</details>" if folded else markup)


def _cell(value: Any, formatter: Format | None, column: str) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    if pd.isna(value):
        return words.NOT_RECORDED
    if formatter or column in ("p", "p_holm", "min_p"):
        return (formatter or words.p_value)(value)
    return words.number(value) if type(value) in (int, float) else str(value)[:500]


def amounts(metric: Metric, *columns: str) -> dict[str, Format]:
    """Formats for `show`: these columns hold values of the metric."""
    return dict.fromkeys(columns, lambda value: words.amount(value, metric))


def differences(metric: Metric, *columns: str) -> dict[str, Format]:
    return dict.fromkeys(columns or ("difference", "low", "high"), lambda value: words.signed(value, metric))


def show_two_by_two(tables: Mapping[str, pd.Series]) -> None:
    """Rows of `mcnemar_tables` side by side, each under its caption."""
    markup = ""
    for caption, row in tables.items():
        a, b = escape(row["arm_a"]), escape(row["arm_b"])
        markup += (
            f"<table><caption>{escape(caption)}: {escape(words.p_is(row['p']))}</caption>"
            f"<tr><td></td><th>{b} passes</th><th>fails</th></tr>"
            f"<tr><th>{a} passes</th><td>{row['both']}</td><td><b>{row['only_a']}</b></td></tr>"
            f"<tr><th>fails</th><td><b>{row['only_b']}</b></td><td>{row['neither']}</td></tr></table>"
        )
    _show(f'<div class="two-by-two">{markup}</div>')


def show_evidence(label: str, claim: str, texts: Mapping[str, str | None]) -> None:
    """One claim, with the texts behind it folded away."""
    folded = "".join(
        f"<details><summary>{escape(name)}</summary><pre>{escape(_shortened(text or '(empty)'))}</pre></details>"
        for name, text in texts.items()
    )
    _show(f'<div class="evidence"><p class="note">{escape(label)}</p><p>{escape(claim)}</p>{folded}</div>')


def _shortened(text: str) -> str:
    cut = len(text) - LONGEST_TEXT
    return f"{text[:LONGEST_TEXT]}\n… and {cut:,} more characters" if cut > 0 else text
