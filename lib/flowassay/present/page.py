"""Executed notebooks as one offline HTML page, with the code left out."""

import re
from base64 import b64encode
from dataclasses import dataclass, field
from hashlib import sha256
from html import escape

import mistune
from markupsafe import Markup
from nbformat import NotebookNode

from flowassay.present.display import STYLE
from flowassay.present.templates import browser_script, render
from flowassay.runs.results import Results

_markdown = mistune.create_markdown(escape=True, plugins=["table"])
_NEEDS = '<p class="needs">'
_ONLY = re.compile(r'<div [^>]*><p class="only">[^<]*</p></div>')
# The tags of the summary's cells that the style sheet lays out as the first screen.
_FIRST_SCREEN = ("decision", "picture", "failure", "terms", "warnings")


@dataclass
class Section:
    title: str
    blocks: list[Markup] = field(default_factory=list)
    has_code: bool = False
    outputs: list[Markup] = field(default_factory=list)


def render_page(
    results: Results,
    notebooks: dict[str, NotebookNode],
    tables: list[str],
    parts: dict[str, str],
    figures: list[str],
) -> str:
    """Make the page from executed notebooks.

    `parts` are the trial browser's. Its script is the only one that the page's policy lets run.
    """
    script = browser_script()
    return render(
        "page.html",
        study=results.study,
        stages=[chapter for name, notebook in notebooks.items() if (chapter := _chapter(notebook, name))],
        tables=tables,
        figures=figures,
        parts=parts,
        script=Markup(script),
        script_hash=f"sha256-{b64encode(sha256(script.encode()).digest()).decode()}",
    )


def _chapter(notebook: NotebookNode, name: str) -> list[Section]:
    """The sections of a stage, of which the first carries its title. It has none if its code showed nothing."""
    sections = [Section(name)]
    for cell in notebook.cells:
        tags = cell.metadata.get("tags", ())
        if "notebook-only" in tags:
            continue
        if cell.cell_type == "markdown":
            title = re.match(r"(##?) (.*)\n?", cell.source)
            if title and title[1] == "#":
                sections[0].title = title[2]
            elif title:
                sections.append(Section(title[2]))
            sections[-1].blocks.append(Markup(_markdown(cell.source[title.end() if title else 0 :])))
        elif cell.cell_type == "code":
            shown = [Markup(markup) for markup in map(_output, cell.outputs) if markup]
            shown = [markup for markup in shown if _NEEDS not in markup]
            if shown and (places := " ".join(tag for tag in tags if tag in _FIRST_SCREEN)):
                shown = [Markup('<div id="{}">{}</div>').format(places, Markup().join(shown))]
            sections[-1].blocks += shown
            sections[-1].outputs += shown
            sections[-1].has_code = True
            if any(output.get("ename") == "SystemExit" for output in cell.outputs):
                break
    if any(section.has_code for section in sections) and not any(section.outputs for section in sections):
        return []
    for section in sections[1:]:
        if all(_ONLY.fullmatch(output) for output in section.outputs) and section.outputs:
            section.blocks = section.outputs
    return sections[:1] + [section for section in sections[1:] if section.outputs or not section.has_code]


def _output(output: NotebookNode) -> str:
    """Standard error is left out: it holds warnings with this machine's paths, not results."""
    data = output.get("data", {})
    if "image/svg+xml" in data:
        svg = re.sub(r"<metadata>.*?</metadata>", "", data["image/svg+xml"], flags=re.S)
        svg = re.sub(r'(<a [^>]*) target="_blank"', r"\1", svg[svg.index("<svg") :])
        return f"<figure>{svg}</figure>"
    if "image/png" in data:
        return f'<figure><img alt="" src="data:image/png;base64,{escape(data["image/png"])}"></figure>'
    if "text/html" in data:
        return re.sub(r"(<a (?:[^<>]* )?)data-href=", r"\1href=", str(data["text/html"]).replace(STYLE, ""))
    if "text/markdown" in data:
        return str(_markdown(data["text/markdown"]))
    text = data.get("text/plain") or (output.text if output.get("name") == "stdout" else "")
    return f"<pre>{escape(text)}</pre>" if text else ""
