"""Executed notebooks as one offline HTML page, summary first and code left out."""

import re
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

import jinja2
import mistune
from markupsafe import Markup
from nbformat import NotebookNode

from flowassay import __version__
from flowassay.present import verdict
from flowassay.results import Results

_markdown = mistune.create_markdown(escape=True, plugins=["table"])


@dataclass
class Section:
    title: str
    blocks: list[Markup] = field(default_factory=list)
    has_code: bool = False
    has_output: bool = False


def render_page(results: Results, notebooks: list[NotebookNode], tables: list[str]) -> str:
    stages = [_sections(notebook) for notebook in notebooks]
    stages.sort(key=lambda sections: sections[0].title != "Summary")
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    return environment.get_template("page.html").render(
        study=results.study,
        origin=verdict.origin(results)[0],
        stages=stages,
        tables=tables,
        version=__version__,
    )


def _sections(notebook: NotebookNode) -> list[Section]:
    """The first section carries the stage's title. One whose code showed nothing is left out."""
    sections = [Section("")]
    for cell in notebook.cells:
        if "notebook-only" in cell.metadata.get("tags", ()):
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
            if any(output.get("ename") == "SystemExit" for output in cell.outputs):
                return [Section(sections[0].title, shown)]
            sections[-1].blocks += shown
            sections[-1].has_code = True
            sections[-1].has_output |= bool(shown)
    return sections[:1] + [section for section in sections[1:] if section.has_output or not section.has_code]


def _output(output: NotebookNode) -> str:
    """Standard error is left out: it holds warnings with this machine's paths, not results."""
    data = output.get("data", {})
    if "image/svg+xml" in data:
        svg = data["image/svg+xml"]
        return f"<figure>{re.sub(r'<metadata>.*?</metadata>', '', svg[svg.index('<svg') :], flags=re.S)}</figure>"
    if "image/png" in data:
        return f'<figure><img alt="" src="data:image/png;base64,{escape(data["image/png"])}"></figure>'
    if "text/html" in data:
        return str(data["text/html"])
    text = data.get("text/plain") or (output.text if output.get("name") == "stdout" else "")
    return f"<pre>{escape(text)}</pre>" if text else ""
