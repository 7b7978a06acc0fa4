"""Whole reports, through real kernels, opened in a real browser."""

import csv
import json
import shutil

import pandas as pd
import papermill
import pytest
from playwright.sync_api import sync_playwright

import flowassay
from flowassay.cli import main
from flowassay.report.bundled import bundled
from flowassay.storage import store
from workflows import STUDY, suite

HOSTILE = "<script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"
HOSTILE += "![](x.png)```$a_b_c$ {{7*7}}"
ARMS = ["=1+1 <b>$5 and $10</b>", "通义千问"]
TABLES = {
    "decision": "decision arm metric reason",
    "trials": "case arm repeat termination calls tokens seconds cost",
    "scores": "case arm repeat metric value",
    "findings": "case arm repeat code severity node message",
    "leaderboard": "arm metric mean low high cases trials",
    "comparisons": "metric arm_a arm_b difference low high p p_holm min_p",
    "stability": "arm metric always_pass mixed always_fail sc",
    "pass_k": "arm metric k pass_all pass_any",
}


def make_report(folder, rows, *options):
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run, out = str(folder / "运行 1"), folder / "out"
    assert main(["import", str(folder / "rows.jsonl"), "--format", "table", "--run", run, *options]) == 0
    assert main(["report", run, "--out", str(out)]) == 0
    return out


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    hostile = {"nodes": [{"id": HOSTILE, "type": HOSTILE}], "edges": []}
    rows = [
        {"case": case.id, "arm": arm, "repeat": repeat, "output": output, "tokens": 100}
        for case in suite().cases[::10]
        for repeat in (1, 2)
        for arm, output in zip(
            ARMS, [hostile if repeat == 1 else HOSTILE, case.expected["reference"]], strict=True
        )
    ]
    return make_report(tmp_path_factory.mktemp("report"), rows, "--study", str(STUDY))


def test_the_page_in_a_browser(out):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        # The page's own policy would hide a failure to escape.
        page, requests = browser.new_page(bypass_csp=True), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((out / "index.html").as_uri())
        assert requests == [(out / "index.html").as_uri()]
        assert page.title() == "workflow-benchmark · flowassay report"
        assert page.locator("main script, img").count() == 0
        reason = page.locator("main p.lead").inner_text()
        assert reason.startswith("Ship 通义千问: it is the best on “executable”, with 100.0% against 0.0%")
        assert pd.read_csv(out / "tables/decision.csv")["reason"].tolist() == [reason]
        assert flowassay.load(out.parent / "运行 1").decide().reason == reason
        assert set(ARMS) <= set(page.locator("svg text").all_text_contents())
        assert HOSTILE in page.locator(".evidence pre").all_text_contents()
        for link in page.locator("nav a").all():
            assert page.locator(link.get_attribute("href")).count() == 1
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_page_names_its_source_and_hides_code_and_paths(out):
    page = (out / "index.html").read_text()
    assert "imported from rows.jsonl" in page
    assert not any(
        text in page for text in ("import seaborn", "results.scores", str(out.parent), "site-packages")
    )


def test_the_tables(out):
    for name, columns in TABLES.items():
        with (out / f"tables/{name}.csv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        assert set(columns.split()) <= rows[0].keys()
        assert not any(cell.startswith("=") for row in rows for cell in row.values())


def test_a_failed_report_leaves_the_last_one(out, tmp_path, cli):
    notebook = json.loads(bundled("notebooks/08_summary.ipynb").read_text())
    notebook["cells"][3]["source"] = "1 / 0"
    (tmp_path / "00_broken.ipynb").write_text(json.dumps(notebook))
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    assert "ZeroDivisionError" in cli(
        "report", out.parent / "运行 1", "--out", out, "--notebooks", tmp_path, exit=2
    )
    assert {path: path.read_bytes() for path in out.rglob("*") if path.is_file()} == before


def test_a_chapter_with_nothing_to_say_is_absent(tmp_path):
    page = (make_report(tmp_path, [{"case": 1, "arm": "only", "quality": 3.5}]) / "index.html").read_text()
    assert "This stage needs" not in page
    assert "Does it give the same result twice?" not in page and "Is the difference real?" not in page
    assert "There is no other arm" in page


def test_the_sampling_notebook_samples(server, write_study, tmp_path):
    parameters = {"STUDY": str(write_study(arms={"a": server.arm()})), "RUN": str(tmp_path / "run")}
    papermill.execute_notebook(
        str(bundled("notebooks/01_sampling.ipynb")), None, parameters, progress_bar=False
    )
    assert len(store.open_run(tmp_path / "run").trials) == len(server.requests) == 6
