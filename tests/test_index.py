"""The index of reports: its cards, each arm over time, and the way back to it."""

import re
import shutil
from contextlib import contextmanager
from html import unescape
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import nbformat
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import flowassay
from flowassay.analysis import history
from flowassay.analysis.chronology import in_order
from flowassay.report import stages
from flowassay.report.publishing import EXTRACT
from flowassay.report.writing import write_report

HOSTILE = "<img src=x onerror=alert(1)>"
SYSTEM = """
import os
def answer(text):
    return {"label": "yes" if int(text) < int(os.environ["PASSES"]) else "no"}
def steady(text):
    return {"label": "yes" if int(text) % 2 else "no"}
"""


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Builds a run's report in reports/NAME, with only the tables that the index needs, and so with no kernel."""

    def execute(notebook, copy, parameters, folder):
        run = flowassay.load(parameters["RUN"], parameters["METRIC"])
        table = run.decide().table
        flowassay.Tables(run, parameters["OUT"]).write(scores=run.scores, decision=table, warnings=table[:0])
        copy.write_text("")
        return nbformat.v4.new_notebook()

    monkeypatch.setattr(stages, "kernel", contextmanager(lambda: (yield execute)))
    monkeypatch.setattr(stages, "find_stages", lambda _: [stages.bundled(f"notebooks/{stages.LAST}")])

    def build(run, name, metric=""):
        return write_report(run.folder, tmp_path / "reports" / name, metric)

    return build


@pytest.fixture
def weekly(imported, report):
    """Imports and reports a run in which each arm passes so many of 40 cases."""

    def make(name, *options, text="question {}", **arms):
        rows = [
            {"case": n, "arm": arm, "correct": int(n < passes), "seconds": passes}
            | ({"input": text.format(n)} if text else {})
            for arm, passes in arms.items()
            for n in range(40)
        ]
        report(run := imported(name, rows, *options), name)
        return run

    return make


@pytest.fixture
def sampled(label_study, tmp_path, cli, monkeypatch):
    """Samples a study of 40 cases into a folder. Each trial is a minute later than the last."""
    (tmp_path / "system.py").write_text(SYSTEM)
    minutes = count()
    monkeypatch.setattr(
        "flowassay.runs.sampler.now",
        lambda: f"{np.datetime64('2027-03-01T00:00:00') + 60 * next(minutes)}+00:00",
    )

    def make(folder, passes, labels=("yes",) * 40, arms=None, **keys):
        monkeypatch.setenv("PASSES", str(passes))
        arms = {arm: {"function": f"system.py:{each}"} for arm, each in (arms or {"a": "answer"}).items()}
        cli("run", label_study(labels, arms=arms, **keys), "--run", tmp_path / folder)
        return flowassay.load(tmp_path / folder)

    return make


@pytest.fixture
def index(tmp_path, cli):
    def write(*options):
        cli("index", tmp_path / "reports", *options)
        return (tmp_path / "reports/index.html").read_text()

    return write


def cards(page):
    return re.findall(r'<h2><a href="\./(.*?)/index.html"', page)


def verdicts(page):
    """Each arm's row of the table, as the words under its means."""
    rows = re.findall(r'<th scope="row"><i.*?</i>(.*?)</th>(.*?)</tr>', page, re.S)
    return {unescape(arm): re.findall("<small>(.*?)</small>", cells) for arm, cells in rows}


def test_real_changes_are_those_of_compare_after_the_runs_have_gone(weekly, index, tmp_path):
    old, new = weekly("week1", a=36, b=20, **{HOSTILE: 9}), weekly("week2", a=22, b=22, **{HOSTILE: 30})
    table = new.since(old).table
    for run in (old, new):
        shutil.rmtree(run.folder)
    assert table["verdict"].tolist() == ["worse", "no real change", "better"]
    assert verdicts(page := index()) == {
        "a": ["", "−35.0, really worse"],
        "b": ["", "+5.0, no real change"],
        HOSTILE: ["", "+52.5, really better"],
    }
    assert cards(page) == ["week2"] and "<img" not in page and page.count('class="real"') == 2
    runs = [
        history.ReportedRun(name, (tmp_path / "reports" / name / EXTRACT).read_bytes())
        for name in ("week1", "week2")
    ]
    assert [line[1].p for line in history.over_time(runs)] == pytest.approx(table["p_holm"].tolist())


def test_every_change_that_is_looked_at_counts_in_the_correction(weekly, index):
    first, second = weekly("w1", a=30), weekly("w2", a=24)
    assert second.since(first).table["verdict"].tolist() == ["worse"]
    assert verdicts(index())["a"][1] == "−15.0, really worse"
    weekly("w3", a=25)
    assert verdicts(index())["a"][1:] == ["−15.0, no real change", "+2.5, no real change"]


def test_tables_are_one_study_only_if_their_cases_or_their_name_show_it(weekly, index):
    weekly("maths", text="", a=38), weekly("coding", text="", a=10)
    weekly("history", text="who was {}?", a=38), weekly("geography", text="where is {}?", a=10)
    assert len(cards(page := index())) == 4 and not verdicts(page)
    weekly("march", "--name", "ours", text="", a=38), weekly("april", "--name", "ours", text="", a=10)
    assert verdicts(page := index()) == {"a": ["", "−70.0, really worse"]} and "by their ids alone" in page


def test_runs_go_by_when_their_trials_were_made(sampled, report, index):
    early, late = sampled("early", 38), sampled("late", 10)
    report(late, "a"), report(early, "z")
    assert verdicts(page := index()) == {"a": ["", "−70.0, really worse"]} and cards(page) == ["a"]


def test_reports_of_one_run_are_one_point_and_its_unchanged_arms_are_not_tested(sampled, report, index):
    report(run := sampled("run", 38), "first"), report(run, "again")
    report(sampled("run", 10, repeats=2), "longer")
    assert cards(page := index()) == ["longer"] and not verdicts(page)
    assert "./first/index.html" in page and "./again/index.html" in page

    report(sampled("other", 38, arms={"kept": "steady", "edited": "answer"}, name="two"), "before")
    report(sampled("other", 38, arms={"kept": "steady", "edited": "steady"}, name="two"), "after")
    assert verdicts(index()) == {"kept": ["", "same trials"], "edited": ["", "−45.0, really worse"]}


def test_a_renamed_arm_is_followed_and_a_new_one_starts_a_line(sampled, report, index):
    report(sampled("one", 38, arms={"old": "answer"}), "one")
    report(sampled("two", 10, arms={"added": "steady", "new": "answer"}), "two")
    assert verdicts(index()) == {"added": [""], "new (was old)": ["", "−70.0, really worse"]}


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        ({"labels": ["no"] * 20 + ["yes"] * 20}, "20 have another input or label"),
        (
            {"schema": {"type": "object", "properties": {"label": {"enum": ["yes"]}}}},
            "other code or settings",
        ),
    ],
)
def test_a_change_of_cases_or_grading_is_no_change_of_an_arm(sampled, report, index, edit, why):
    report(sampled("one", 38), "one"), report(sampled("two", 20, **edit), "two")
    assert verdicts(page := index()) == {"a": ["", "not compared"]} and why in page


def test_an_edited_scorer_is_no_change_of_an_arm(sampled, report, index):
    def kind(case, trial):
        return True

    report(sampled("one", 38).add_scorer(kind), "one", "kind")

    def kind(case, trial):
        return False

    report(sampled("two", 38).add_scorer(kind), "two", "kind")
    assert verdicts(index()) == {"a": ["", "not compared"]}


def test_an_arm_that_cannot_be_compared_does_not_hold_up_the_others(imported, report, index):
    def rows(**arms):
        return [
            {"case": n, "input": f"q{n}", "arm": arm, "correct": int(n < passes)}
            for arm, (cases, passes) in arms.items()
            for n in range(cases)
        ]

    report(imported("one", rows(a=(40, 38), b=(40, 38))), "one")
    report(imported("two", rows(a=(40, 10), b=(20, 5))), "two")
    assert verdicts(index()) == {"a": ["", "−70.0, really worse"], "b": ["", "not compared"]}


def test_an_arm_that_a_race_stopped_or_that_never_answered_is_not_compared(
    sampled, report, index, server, label_study, cli, tmp_path, monkeypatch
):
    keys = {"labels": ["yes"] * 60, "arms": {"a": {"function": "system.py:answer"}}}
    keys["arms"]["b"] = {"function": "system.py:steady"}
    monkeypatch.setenv("PASSES", "200")
    for name, options in (("whole", []), ("raced", ["--race"])):
        cli("run", label_study(**keys), "--run", tmp_path / name, *options)
        report(flowassay.load(tmp_path / name), name)
    assert verdicts(page := index()) == {"a": ["", "not compared"], "b": ["", "not compared"]}
    assert "a race stopped" in page
    keys["arms"] = {"a": server.arm(api_key_env="NOT_SET_ANYWHERE")}
    cli("run", label_study(**keys), "--run", tmp_path / "empty", exit=1)
    report(flowassay.load(tmp_path / "empty"), "empty")
    assert "./empty/index.html" in (page := index()) and 'class="real"' not in page


def test_another_headline_is_another_card_and_first_sets_the_order(weekly, report, index, cli, tmp_path):
    report(weekly("one", a=38), "one-time", "seconds"), report(weekly("two", a=10), "two-time", "seconds")
    (tmp_path / "reports/one" / EXTRACT).write_bytes(b"damaged")
    assert verdicts(page := index("--first", "one-time", "--first", "one")) == {
        "a": ["", "−28, really better"]
    }
    assert cards(page) == ["two-time", "one", "two"]
    assert 'Did you mean "two"' in cli("index", tmp_path / "reports", "--first", "twoo", exit=2)


def test_a_card_has_the_decision_and_its_first_sentence(weekly, index):
    weekly("run", **{"St. Louis": 38, "b": 10})
    [lead] = re.findall('<p class="lead">(.*?)</p>', page := index())
    assert lead.startswith("<b>Ship St. Louis: </b>") and lead.endswith(" for b.") and page.count("Ship") == 1


def test_points_lead_to_reports_and_reports_lead_back_unless_they_stand_alone(
    weekly, report, index, tmp_path
):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the PATH")
    runs = [weekly(f"week {n}", a=passes, b=20 + n) for n, passes in enumerate((36, 35, 12, 13))]
    assert "../index.html" not in (tmp_path / "reports/week 0/index.html").read_text()
    index()
    assert not report(runs[0], "week 0") and report(runs[3], "week 3", "seconds")
    shutil.copytree(tmp_path / "reports/week 0", tmp_path / "alone")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 390, "height": 800}
        )
        page.goto(front := (tmp_path / "reports/index.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert all(each.bounding_box()["height"] >= 12 for each in page.locator("svg text").all())
        page.locator(".real").click()
        assert page.url == (tmp_path / "reports/week 2/index.html").as_uri()
        for name in ("week 2", "week 3"):
            page.goto((tmp_path / "reports" / name / "index.html").as_uri())
            page.get_by_role("link", name="All reports").click()
            assert page.url == front
        page.goto((tmp_path / "alone/index.html").as_uri())
        assert page.get_by_role("link", name="All reports").count() == 0


def columns(page):
    return re.findall(r'<th scope="col"><a.*?>(.*?)</a><small>(.*?)</small>', page)


def axis(page):
    return re.findall(r'<text x="[\d.]+%".*?>(.*?)</text>', page)


def test_a_corrected_month_keeps_its_place(weekly, index):
    weekly("Dec", a=22), weekly("Jan", a=8), weekly("Nov (corrected)", a=38)
    assert verdicts(page := index()) == {"a": ["", "−40.0, really worse", "−35.0, really worse"]}
    assert cards(page) == ["Jan"] and axis(page) == ["November", "December", "January"]
    assert "ordered by the months in their names" in page and "not known" not in page


def test_an_order_that_rests_on_imports_is_not_asserted_until_they_are_dated(weekly, index):
    weekly("after", a=10), weekly("before", a=38)
    assert "The order of these runs is not known" in (page := index()) and '<line class="better"' not in page
    assert axis(page) == ["after", "before"] and {date for _, date in columns(page)} == {"undated"}
    weekly("after", "--date", "2026-11", a=10), weekly("before", "--date", "28 Oct 2026", a=38)
    assert columns(page := index()) == [("before", "28 Oct 2026"), ("after", "Nov 2026")]
    assert cards(page) == ["after"] and '<line class="worse"' in page and "not known" not in page


def dated(name, date="", given=False):
    """As much of an imported run as its place in time depends on."""
    extract = SimpleNamespace(folder="", is_imported=True, made="2027-01-02T09:00:00+00:00")
    study = SimpleNamespace(sources=[])
    return SimpleNamespace(
        folder=Path(name),
        extract=extract,
        study=study,
        arms=["m-2024-08-06"],
        date=date,
        is_surely_dated=given,
    )


@pytest.mark.parametrize(
    ("runs", "order", "unsure"),
    [
        ([("week 10",), ("week 9",)], [1, 0], []),
        ([("2027-01",), ("Dec 2025",), ("eval_20260301",)], [1, 2, 0], []),
        ([("Nov", "2026-11-28"), ("Oct2",)], [1, 0], []),
        ([("Nov", "2025-03-01"), ("Oct", "2025-03-01")], [1, 0], []),
        ([("Jan",), ("Sep",)], [0, 1], [1]),
        ([("Nov", "2026-11-03"), ("Feb", "2026-02-03")], [1, 0], []),
        ([("Nov",), ("Oct",), ("Oct fixed",)], [1, 2, 0], [1]),
        ([("b", "2026-11"), ("x",), ("a", "2026-10")], [2, 1, 0], [1, 2]),
        ([("a", "2026-10"), ("b", "2026-10-28")], [0, 1], [1]),
        ([("Nov", "2026-11-28"), ("Oct", "2027-01-02")], [0, 1], [1]),
        ([("Nov", "2026-11-28", True), ("Oct", "2027-01-02", True)], [0, 1], []),
        ([("run 1", "2026-11"), ("run 2", "2026-10"), ("run 3",)], [1, 0, 2], [2]),
        ([("m-2024-08-06",), ("other", "2026-10")], [0, 1], [1]),
    ],
)
def test_runs_are_ordered_as_far_as_the_evidence_goes(runs, order, unsure):
    runs = [dated(*each) for each in runs]
    found = in_order(runs)
    assert ([runs.index(run) for run in found.runs], found.unsure) == (order, unsure)


def test_tables_named_alike_but_for_a_date_are_one_study_and_others_get_a_hint(weekly, index):
    weekly("Bot Nov 2026", text="", a=10), weekly("Bot Oct 2026", text="", a=38)
    assert len(cards(page := index())) == 1 and ">Bot</a>" in page and "--name" not in page
    weekly("latest", text="", a=12)
    assert len(cards(page := index())) == 2 and page.count("<code>--name</code>") == 2


def test_a_change_shows_the_levels_behind_it_where_the_cases_differ(imported, report, index):
    for name, passes, cases in (("w1", 20, 40), ("w2", 20, 38), ("w3", 19, 38)):
        rows = [{"case": n, "input": f"q{n}", "arm": "a", "correct": int(n < passes)} for n in range(cases)]
        report(imported(name, rows), name)
    assert re.findall('class="behind">(.*?)<', index()) == ["52.6% → 52.6% on 38 shared cases"]
