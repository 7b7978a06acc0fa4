"""A link that is plain text in a notebook leads somewhere in the report."""

import re

import nbformat

from flowassay.present import display, opening
from flowassay.present.page import render_page


def test_the_decision_leads_to_its_warnings(imported, monkeypatch):
    run = imported("run", [{"case": case, "arm": "a", "correct": 1} for case in range(3)])
    shown = []
    monkeypatch.setattr("IPython.display.display", lambda markup: shown.append(markup.data))
    opening.verdict("Ship a: it is the only arm.", 1)
    display.warn('An answer says <a data-href="#elsewhere">.')
    cells = [
        nbformat.v4.new_code_cell(
            metadata={"tags": [tag]}, outputs=[nbformat.v4.new_output("display_data", {"text/html": markup})]
        )
        for tag, markup in zip(["decision", "warnings"], shown, strict=True)
    ]
    page = render_page(run, {"08_summary": nbformat.v4.new_notebook(cells=cells)}, [], {}, [])
    [target] = re.findall(r'<a [^>]*(?<= )href="#(\w+)"[^>]*>Read the warning first', page)
    assert f'id="{target}"' in page
    assert "&lt;a data-href=&quot;#elsewhere" in page
