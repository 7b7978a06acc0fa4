"""Driving a report in Chromium."""

import re
import shutil
from contextlib import contextmanager
from urllib.parse import parse_qsl

import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output
from playwright.sync_api import expect, sync_playwright

from flowassay.present import browser, page
from flowassay.present.display import STYLE

# Follows each distinct link into the trial browser, and notes what it opened.
_FOLLOW = """async () => {
  const texts = (selector) => [...document.querySelectorAll(`#trials ${selector}`)].map((each) => each.textContent);
  const seen = new Map();
  for (const link of document.querySelectorAll("main a")) {
    const href = link.href.baseVal ?? link.getAttribute("href");
    const text = link.textContent.trim();
    if (href?.startsWith("#trials?")) seen.set(`${href} ${text}`, { href, text });
  }
  for (const link of seen.values()) {
    location.hash = link.href;
    while (document.querySelector("[data-shows]")?.dataset.shows !== location.hash)
      await new Promise((done) => setTimeout(done));
    Object.assign(link, {
      heading: texts("h2")[0], warnings: texts("[role=alert]"), arms: texts(":is(th.arm, article > h3)"),
      repeats: texts("[aria-pressed=true]"), marks: texts(".mark:not(.dim)").length, rows: texts("[data-case]").length,
    });
  }
  return [...seen.values()];
}"""


@contextmanager
def launched():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the PATH")
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def write_page(run, folder, html=""):
    """Write a page with the trial browser and what some stages showed, with no kernel, and give its address."""
    shown = new_code_cell(
        outputs=[new_output("display_data", {"text/html": each}) for each in html.split(STYLE)]
    )
    chapters = {"shown": new_notebook(cells=[shown])} if html else {}
    folder.mkdir(exist_ok=True)
    (folder / "index.html").write_text(
        page.render_page(run, chapters, [], browser.write_data(run, folder), [])
    )
    return (folder / "index.html").as_uri()


def follow_every_link(tab):
    """Check that each link opens what it says, and give the links, each with its `filters`."""
    links = tab.evaluate(_FOLLOW)
    for link in links:
        filters = link["filters"] = dict(parse_qsl(link["href"].partition("?")[2]))
        assert link["warnings"] == [], link
        if named := list(dict.fromkeys(filters[key] for key in ("arm", "beside") if key in filters)):
            assert link["arms"] == named or link["heading"].startswith("0 trials"), link
        if "case" in filters:
            assert link["heading"] == filters["case"], link
            if "repeat" in filters:
                assert [each.split(":")[0] for each in link["repeats"]] == [f"Repeat {filters['repeat']}"], (
                    link
                )
            continue
        opened = dict(zip(("trials", "cases"), re.findall(r"[\d,]+", link["heading"]), strict=False))
        promised = {noun: f"{int(filters[noun]):,}" for noun in opened if noun in filters}
        assert promised.items() <= opened.items(), link
        if re.fullmatch(r"[\d,]+", link["text"]) and link["text"] not in named:
            assert link["text"] in promised.values(), link
        if str(link["rows"]) == opened["cases"]:
            assert f"{link['marks']:,}" == opened["trials"], link
    return links
