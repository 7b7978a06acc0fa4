"""What a manager sees first: the decision, its picture, and the main reason for failure."""

import json
import re
import shutil
from itertools import combinations

import pytest
import yaml
from matplotlib.figure import Figure
from matplotlib.text import Text
from playwright.sync_api import expect

import flowassay
from browsing import follow_every_link, launched
from flowassay.cli import main
from flowassay.present import frontier, sentences

LAPTOP, PHONE = {"width": 1366, "height": 700}, {"width": 390, "height": 780}
SMALLEST_TEXT = """figure => Math.min(...[...figure.querySelectorAll('text')].map(
    text => parseFloat(getComputedStyle(text).fontSize) * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b)))"""


def rows(arms):
    """Each arm is right on so many of 40 cases, and has these other columns."""
    return [
        {"case": case, "arm": arm, "correct": int(case < right), **others}
        for arm, (right, others) in arms.items()
        for case in range(40)
    ]


def drawn(run, **bar):
    ax = Figure(frontier.SIZE, layout="constrained").subplots()
    return frontier.quality_against_cost(run.decide(bar or None).standings, run.metric, run.arms, ax)


def test_the_picture_has_each_arm_at_its_cost_and_both_parts_of_the_bar(imported):
    run = imported("run", rows({"dear": (38, {"cost": 0.004}), "cheap": (30, {"cost": 0.001})}))
    ax = drawn(run, correct=0.8, cost=0.003)
    assert ax.collections[-1].get_offsets().round(9).tolist() == [[4, 0.95], [1, 0.75]]
    assert {text.get_text() for text in ax.texts} == {"dear", "cheap", "the bar: 80.0%", "the bar: $3"}
    upright, level = ax.lines
    assert (upright.get_xdata()[0], level.get_ydata()[0]) == (3, 0.8)


def test_an_arm_that_misses_the_bar_on_another_metric_is_hollow(imported):
    run = imported("run", rows({"rude": (38, {"polite": 0.2}), "kind": (30, {"polite": 0.9})}))
    ax = drawn(run, polite=0.8)
    assert [tuple(fill) == (1, 1, 1, 1) for fill in ax.collections[-1].get_facecolors()] == [True, False]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["rude", "kind"]


def test_the_names_of_arms_on_one_spot_do_not_cover_each_other(imported):
    run = imported("run", rows({f"model-number-{n}": (30, {"tokens": 500 + n}) for n in range(7)}))
    ax = drawn(run)
    ax.figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in ax.texts]
    assert len(boxes) == 7 and not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_with_scores_alone_it_says_where_the_leader_fails_and_not_why(imported, stages):
    table = [
        row | {"topic": "law" if row["case"] >= 30 else "maths"}
        for row in rows({"a": (34, {}), "b": (9, {})})
    ]
    shown = stages(imported("run", table), "03_stability", "10_defences", "08_summary").html
    assert "The reason for low scores is not known." in shown
    assert "a did worst where topic is “law”, with 40.0% on 10 cases." in shown


def imported_answers(tmp_path, cli, other_model):
    """Two arms give the same right answers, and the first has the longer prompt."""
    (tmp_path / "long.md").write_text("Answer. " * 50)
    (tmp_path / "short.md").write_text("Answer.")
    cases = [{"id": n, "input": "Yes?", "expected": "yes"} for n in range(100)]
    arms = {
        "long": {"model": "m", "prompt": "long.md"},
        "short": {"model": other_model, "prompt": "short.md"},
    }
    study = {"kind": "text", "cases": "cases.jsonl", "about": "From a chat.", "margin": 0.1, "arms": arms}
    answers = [{"case": n, "arm": arm, "output": "yes"} for arm in arms for n in range(100)]
    for name, lines in {"cases.jsonl": cases, "answers.jsonl": answers}.items():
        (tmp_path / name).write_text("\n".join(map(json.dumps, lines)))
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    options = "--format", "table", "--study", tmp_path / "study.yaml", "--run", tmp_path / "run"
    cli("import", tmp_path / "answers.jsonl", *options)
    return flowassay.load(tmp_path / "run")


def test_the_length_of_the_text_stands_for_cost_between_imported_arms_of_one_model(tmp_path, cli):
    run = imported_answers(tmp_path, cli, "m")
    decision = run.decide()
    prices = decision.standings.set_index("arm")["price"]
    assert (decision.decision, decision.arm) == ("ship", "short")
    assert prices.to_dict() == {arm.name: len(arm.prompt) + len("Yes?yes") for arm in run.study.arms}
    assert run.study.about == "From a chat."
    assert "temperature" not in run.study.arms[0].description


def test_it_does_not_between_two_models(tmp_path, cli):
    assert imported_answers(tmp_path, cli, "another").decide().standings["price"].isna().all()


@pytest.fixture(scope="module")
def chromium():
    with launched() as browser:
        yield browser


@pytest.fixture(scope="module", params=["n8n", "tickets"])
def report(chromium, tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("first-screen")
    run = shutil.copytree(request.config.rootpath / "data/recorded" / request.param, folder / "run")
    assert main(["report", str(run), "--out", str(folder / "out")]) == 0
    return chromium.new_page(), (folder / "out/index.html").as_uri(), flowassay.load(run)


def test_the_leading_study_is_graded_by_the_engine_and_says_who_wrote_it(request):
    run = flowassay.load(request.config.rootpath / "data/recorded/n8n")
    assert run.was_run and run.decide().warnings == []
    origin = " ".join(sentences.origin(run))
    for words in (
        "imported",
        "large model",
        "unchecked and unedited",
        "same family of model wrote the tasks",
    ):
        assert words in origin


@pytest.mark.parametrize("screen", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_the_first_screen(report, screen):
    tab, address, run = report
    tab.set_viewport_size(screen)
    tab.goto(address)
    expect(tab.locator("#decision")).to_contain_text(run.decide().reason)
    expect(tab.locator("#picture")).to_contain_text(
        f"the bar: {run.study.require.get('executable', 0.5):.1%}"
    )
    expect(tab.locator("#failure")).to_contain_text(run.first_faults["class"].mode()[0].lower())
    for part in ("#decision", "#picture svg", "#failure"):
        expect(tab.locator(part)).to_be_in_viewport(ratio=0.99)
    assert tab.evaluate("document.documentElement.scrollWidth") <= screen["width"]
    assert min(figure.evaluate(SMALLEST_TEXT) for figure in tab.locator("main figure").all()) >= 10
    message = tab.locator("#failure .example").inner_text().partition("): ")[2]
    tab.get_by_role("link", name="See an example").click()
    expect(tab.locator("#trials")).to_contain_text(message.removesuffix("…"))


def test_the_model_of_a_node_that_ran_is_not_drawn_as_idle(request):
    svg = (
        flowassay.load(request.config.rootpath / "data/recorded/n8n")
        .draw("sched-14", "simple-example", 2)
        .svg
    )
    is_dotted = dict(re.findall(r"(?s)<title>([^<\n]*).*?<rect [^>]*?(stroke-dasharray|/>)", svg))
    assert (is_dotted["Model"], is_dotted["Report failure"]) == ("/>", "stroke-dasharray")


def test_every_link_opens_what_it_says(report):
    tab, address, _ = report
    tab.goto(address)
    assert len(follow_every_link(tab)) > 20


def test_no_paragraph_stands_twice(report):
    tab, address, _ = report
    tab.goto(address)
    paragraphs = [
        text for text in tab.locator("main p:not(.evidence p):visible").all_inner_texts() if len(text) > 100
    ]
    assert len(paragraphs) > 10 and sorted(paragraphs) == sorted(set(paragraphs))
