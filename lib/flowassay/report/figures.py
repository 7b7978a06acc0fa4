"""The figures of executed notebooks, each as a file of its own."""

import re
from base64 import b64decode
from collections.abc import Iterator, Mapping
from html import unescape
from itertools import chain, count
from pathlib import Path

from nbformat import NotebookNode

FOLDER = "figures"
# So that a name of three such parts stays within any file system's limit, in any script.
_LONGEST_PART = 60
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# A link to the trial browser, which only the page has. Links do not nest.
_LINK_WITHIN = re.compile(r'<a [^>]*href="#[^>]*>(.*?)</a>', re.S)
# matplotlib names its clips, marks and hatches anew each time.
_RANDOM_ID = re.compile(r'(?<= id=")(?:[hmp]|image|C\w+_)[0-9a-f]{10}(?=")')


def write_figures(notebooks: Mapping[str, NotebookNode], folder: Path) -> list[str]:
    """Write each figure that the report shows to `folder`/figures, and list the files in the notebooks' order.

    A name has the notebook's, the section's and the figure's subject. One that is taken gets a number.
    """
    files: dict[str, bytes] = {}
    for notebook, executed in notebooks.items():
        for titles, suffix, content in _figures(executed):
            stem = "-".join(filter(None, dict.fromkeys(map(_slug, [Path(notebook).stem, *titles]))))
            names = (f"{stem}{end}.{suffix}" for end in chain([""], (f"-{n}" for n in count(2))))
            files[next(name for name in names if name not in files)] = content
    for name, content in files.items():
        (folder / FOLDER).mkdir(exist_ok=True)
        (folder / FOLDER / name).write_bytes(content)
    return list(files)


def _figures(notebook: NotebookNode) -> Iterator[tuple[list[str], str, bytes]]:
    """Give each figure's section and subject, its type and its content. One that was shown as PNG stays so."""
    section = ""
    for cell in notebook.cells:
        if "notebook-only" in cell.metadata.get("tags", ()):
            continue
        if cell.cell_type == "markdown" and (title := re.match(r"## (.*)", cell.source)):
            section = title[1]
        heading = ""
        for data in (output.get("data", {}) for output in cell.get("outputs", ())):
            if svg := data.get("image/svg+xml"):
                subject = re.search(r'<g id="figure:([^"]+)"', svg)
                yield [section, heading or unescape(subject[1] if subject else "")], "svg", _alone(svg)
            elif "image/png" in data:
                yield [section, heading], "png", b64decode(data["image/png"])
            elif headings := re.findall(r"<h3>(.*?)</h3>", data.get("text/html", "")):
                heading = unescape(headings[-1])


def _slug(text: str) -> str:
    name = re.split(r": |; | \(", text)[0]  # What follows only explains it.
    words = "-".join(re.findall(r"[^\W_]+", name.lower().replace("%", " percent "))).encode()
    if len(words) > _LONGEST_PART:
        words = words[:_LONGEST_PART].rsplit(b"-", 1)[0]
    return words.decode(errors="ignore")


def _alone(svg: str) -> bytes:
    """Make a figure stand without its page, and leave out what differs from one build to the next."""
    svg = re.sub(r"<metadata>.*?</metadata>\s*", "", svg[svg.index("<svg") :], flags=re.S)
    ids = {name: f"part-{number}" for number, name in enumerate(_RANDOM_ID.findall(svg))}
    svg = re.sub(r'( id="|href="#|url\(#)(\w+)', lambda found: found[1] + ids.get(found[2], found[2]), svg)
    return _NOT_XML.sub("", _LINK_WITHIN.sub(r"\1", svg)).encode(errors="replace")
