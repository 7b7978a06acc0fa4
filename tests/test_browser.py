"""The trial browser, in a real browser, on a report of a sampled run."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from playwright.sync_api import expect

import flowassay
from browsing import follow_every_link, launched, write_page
from flowassay.cli import main
from flowassay.present import browser, casefiles
from samples import document, picture
from scripted import ScriptedServer
from workflows import flow, node

HOSTILE = "</script></svg><img src=x onerror=\"document.title='run'\">{{7*7}}$a_b_c$"
STEPS = [
    node("order_in", "webhook", path="/x", fields={}),
    node("tell_team", "message", to="#team", text="hello"),
]
GOOD = flow(STEPS, "order_in tell_team")
LOOSE = flow([*STEPS, node(HOSTILE, "message", to="#other", text="bye")], "order_in tell_team")
WEAK = f"weak {HOSTILE[:22]}"


def reply(request):
    """The weak arm leaves a node loose on cases 0 to 2, and writes prose on 3. The strong arm needs a repair on 0."""
    number = int(request["messages"][1]["content"][-1])
    if request["model"] == "strong":
        return json.dumps(LOOSE if number == 0 and len(request["messages"]) == 2 else GOOD)
    return json.dumps(LOOSE) if number < 3 else HOSTILE if number == 3 else json.dumps(GOOD)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    cases = [
        {"id": f"={HOSTILE}&{n}", "input": f"request {n}", "scenario": ["even", "odd"][n % 2]}
        for n in range(6)
    ]
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    with ScriptedServer() as server:
        server.reply = reply
        arms = {WEAK: server.arm("weak"), "strong": server.arm("strong", repairs=1)}
        study = {"name": "seen", "kind": "workflow", "cases": "cases.jsonl", "repeats": 2, "arms": arms}
        (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
        asyncio.run(
            flowassay.sample(flowassay.load_study(folder / "study.yaml"), folder / "run", progress=False)
        )
    assert main(["report", str(folder / "run"), "--out", str(folder / "reports/一 #1")]) == 0
    assert main(["index", str(folder / "reports")]) == 0
    return folder


@pytest.fixture(scope="module")
def chromium(folder):
    with launched() as chromium:
        yield chromium


@pytest.fixture
def tab(chromium, folder, request):
    """The report, reached through the index of reports. Nothing may fail in it, and nothing be fetched."""
    tab, faults = chromium.new_page(bypass_csp=getattr(request, "param", False)), []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on(
        "request",
        lambda sent: sent.url.endswith((".html", ".js", "flowassay-index.css")) or faults.append(sent.url),
    )
    tab.goto((folder / "reports/index.html").as_uri())
    expect(tab.locator(".lead")).to_contain_text("strong leads on “executable” with 100.0%")
    tab.get_by_role("link", name="seen").click()
    tab.wait_for_load_state()
    yield tab
    assert (faults, tab.title()) == ([], "seen · flowassay report")
    tab.close()


def test_numbers_lead_to_their_trials(tab):
    for link, found in [
        (tab.locator("#stage-1 td a", has_text="weak").first, "12 trials in 6 cases"),
        (tab.locator(".two-by-two b a", has_text="4").first, "16 trials in 4 cases: weak"),
        (tab.locator("svg a[*|href*='weak'][*|href*='first=Broken+wiring'] path"), "6 trials in 3 cases"),
    ]:
        link.click()
        expect(tab.locator("#found")).to_contain_text(found)
        tab.go_back()
        expect(link).to_be_in_viewport()


def test_every_link_opens_what_it_says(tab):
    kinds = [link["filters"].keys() for link in follow_every_link(tab)]
    for keys in ({"first", "trials"}, {"finding", "severity", "trials"}, {"case", "arm", "repeat"}, {"cell"}):
        assert any(keys <= each for each in kinds)


def test_the_place_in_the_report_outlasts_a_visit_and_a_reload(tab):
    link = tab.locator("details:has(td a)").last.locator("td a").first
    tab.locator("details:has(td a) > summary").last.click()
    link.scroll_into_view_if_needed()
    place = tab.evaluate("scrollY")
    assert place > 500
    link.click()
    expect(tab.locator("#trials h2")).to_be_focused()
    tab.reload()
    tab.get_by_role("link", name="Back to the report").click()
    expect(link).to_be_focused()
    assert tab.evaluate("scrollY") == place
    tab.get_by_role("link", name="Tables", exact=True).click()
    tab.evaluate("scrollBy(0, -300)")
    tab.go_back()
    expect(link).to_be_in_viewport()
    tab.reload()
    expect(link).to_be_in_viewport()


def test_filters_combine(tab):
    tab.get_by_role("link", name="Browse the trials").click()
    found = tab.locator("#found")
    expect(found).to_contain_text("24 trials in 6 cases")
    tab.get_by_label("Arms disagree").check()
    expect(found).to_contain_text("16 trials in 4 cases")
    tab.get_by_label("Scenario").select_option("odd")
    expect(found).to_contain_text("8 trials in 2 cases")
    tab.locator("select[name=finding]").select_option("finding:no-json")
    expect(found).to_contain_text("2 trials in 1 case")
    tab.locator("select[name=arm]").select_option("strong")
    expect(found).to_contain_text("0 trials in 0 cases")


# The page's own policy would hide a failure to escape.
@pytest.mark.parametrize("tab", [True], indirect=True)
def test_a_case_shows_arms_attempts_and_graphs_as_text(tab):
    tab.get_by_role("link", name="Browse the trials").click()
    tab.locator("#trials td a").first.click()
    weak, strong = (tab.locator(".arms article").nth(side) for side in (0, 1))
    expect(tab.locator("#trials h2")).to_have_text(f"={HOSTILE}&0")
    expect(weak.locator("h3")).to_have_text(WEAK)
    expect(weak.locator("svg .node.error title")).to_contain_text(HOSTILE)
    expect(weak.locator("svg .missing")).to_have_count(1)
    expect(strong.locator("h4")).to_have_text(["Repair 1: was invalid, now valid", "Answer", "Repair"])
    expect(strong.locator(".changes td")).to_have_text(
        ["nodes[2]", json.dumps(LOOSE["nodes"][2]), "(absent)"]
    )
    assert (
        json.loads(strong.locator("details", has_text="Final answer").locator("pre").text_content()) == GOOD
    )
    expect(strong.locator("pre").last).to_have_text(json.dumps(GOOD))
    expect(strong.locator("svg .node")).to_have_count(2)
    expect(tab.locator("img")).to_have_count(0)


def test_a_large_run_loads_its_answers_when_wanted(tab, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(browser, "MOST_BYTES_IN_THE_PAGE", 0)
    monkeypatch.setattr(browser, "TRIALS_IN_A_PART", 8)
    run, loaded = flowassay.load(folder / "run"), []
    address = write_page(run, tmp_path)
    tab.on("request", lambda sent: loaded.append(sent.url.rpartition("/")[2]))
    tab.goto(address + "#trials")
    tab.locator("#trials td:first-child a").last.click()
    expect(tab.locator(".arms article")).to_have_count(2)
    assert loaded == ["index.html", "2.js"]


def test_a_case_shows_its_messages_and_its_files_beside_the_answers(
    chromium, server, write_study, tmp_path, monkeypatch
):
    contents = {"<img src=x>.html": picture(), "long.pdf": document("one", "two", "three")}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    monkeypatch.setattr(casefiles, "PAGES_OF_A_REPORT", 2)
    monkeypatch.setattr(casefiles, "MOST_BYTES_COPIED", len(picture()))
    chat = [{"role": "user", "content": HOSTILE}, {"role": "assistant", "content": "Yes?"}]
    cases = [{"id": name, "file": list(contents), "messages": chat} for name in "ab"]
    study = flowassay.load_study(write_study(cases, arms={"a": server.arm()}, repeats=1))
    with ThreadPoolExecutor() as elsewhere:  # Playwright has this thread's event loop.
        elsewhere.submit(asyncio.run, flowassay.sample(study, tmp_path / "run", progress=False)).result()
    run, out = flowassay.load(tmp_path / "run"), tmp_path / "out #1"
    address = write_page(run, out)
    assert sorted(path.suffix for path in (out / "files").iterdir()) == [".png", ".webp", ".webp"]

    tab = chromium.new_page()
    tab.goto(address + "#trials?case=b")
    expect(tab.locator(".chat pre")).to_have_text([HOSTILE, "Yes?"])
    expect(tab.locator("aside h3")).to_have_text(list(contents))
    expect(tab.locator("img")).to_have_count(2)
    for image, width in zip(tab.locator("img").all(), (40, 900), strict=True):
        expect(image).to_have_js_property("naturalWidth", width)
    expect(tab.locator("aside .note").last).to_contain_text("2 of 3 pages. The whole file is in the run")
    assert (
        out / tab.get_by_role("link", name="Open the whole file").get_attribute("href")
    ).read_bytes() == picture()
    tab.close()


def test_an_unchanged_report_is_left_alone(folder, cli):
    out = folder / "reports/一 #1"
    written = (out / "index.html").stat().st_mtime_ns
    assert "is up to date" in cli("report", folder / "run", "--out", out)
    assert (out / "index.html").stat().st_mtime_ns == written
    assert "no metric" in cli("report", folder / "run", "--out", out, "--metric", "other", exit=2)
