"""Every link of every kind of report is followed in Chromium, and must open what it says."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import flowassay
from browsing import follow_every_link, launched, write_page
from flowassay import analysis
from flowassay.present.display import show, show_evidence, show_markup, trials_link
from stages import NOTEBOOKS

CHAPTERS = sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb") if path.stem[:2] not in ("00", "01", "08"))
ODD = ["a&b=c #1", "100% 一+二", "7"]
LABELS = ["red", "green", "blue"]


@pytest.fixture(scope="module")
def chromium():
    with launched() as chromium:
        yield chromium


@pytest.fixture
def visit(chromium):
    tab, faults = chromium.new_page(), []
    tab.on("pageerror", lambda error: faults.append(error))
    yield lambda address: tab.goto(address) and tab
    tab.close()
    assert faults == []


@pytest.fixture
def links_of(visit, stages, tmp_path):
    def follow(run):
        html = stages(run, *CHAPTERS, "08_summary").html
        return follow_every_link(visit(write_page(run, tmp_path / "out", html)))

    return follow


@pytest.fixture
def aside(cli):
    """Runs the command in another thread, as Playwright has this one's event loop."""
    with ThreadPoolExecutor(1) as thread:
        yield lambda *arguments, **options: thread.submit(cli, *arguments, **options).result()


def having(links, *keys):
    return [link for link in links if link["filters"].keys() >= set(keys)]


def test_an_imported_table_with_gaps_and_odd_names(imported, links_of):
    chance = random.Random(0)
    rows = [
        {"case": f"{ODD[n % 3]}?{n}", "arm": arm, "repeat": repeat, "correct": int(chance.random() < 0.7)}
        for n in range(14)
        for arm in ODD
        for repeat in (1, 2)
    ]
    links = links_of(imported("gaps", rows[2:-1]))
    # The first case has no answer from one arm, so it counts for none.
    assert {
        (each["filters"]["trials"], each["filters"]["cases"]) for each in having(links, "counted", "trials")
    } == {
        ("26", "13"),
        ("25", "13"),
    }
    assert having(links, "cell", "cases") and having(links, "case", "arm")


def test_agents(links_of):
    links = links_of(flowassay.load(NOTEBOOKS.parent / "data/recorded/agents"))
    rates = having(links, "counted", "trials", "metric")
    assert len({each["filters"]["metric"] for each in rates}) > 3
    assert len({each["filters"]["trials"] for each in rates}) > 1
    assert having(links, "among", "trials") and having(links, "finding", "severity", "trials")


def test_extraction_with_repairs(server, label_study, aside, links_of, tmp_path):
    def reply(request):
        number, is_repair = int(request["messages"][1]["content"]), len(request["messages"]) > 2
        label = LABELS[number % 3 if number < 4 else 0]
        return json.dumps({"label": label if is_repair or number % 2 else [number]}, indent=4 * is_repair)

    server.reply = reply
    arms = {"plain": server.arm(), "fixing": server.arm(repairs=1)}
    aside("run", label_study(LABELS * 3, arms=arms), "--run", tmp_path / "run")
    links = links_of(flowassay.load(tmp_path / "run"))
    assert having(links, "cause", "ending", "trials") and having(links, "case", "arm", "repeat")


def text_study(server, write_study, cases):
    """The arms are ever less often right, and the worst sometimes gives no label."""

    def reply(request):
        number, rank = int(request["messages"][-1]["content"]), ODD.index(request["model"])
        is_right = random.Random(f"{number} {rank}").random() < [0.95, 0.8, 0.1][rank]
        return LABELS[number % 3] if is_right else "unsure" if number % 4 == 0 else LABELS[number % 3 - 1]

    server.reply = reply
    rows = [{"id": f"c{n}", "input": str(n), "expected": LABELS[n % 3]} for n in range(cases)]
    arms = {name: server.arm(name) for name in ODD}
    return write_study(rows, kind="text", choices=LABELS, arms=arms, repeats=1)


def test_a_race(server, write_study, aside, links_of, tmp_path):
    aside("run", text_study(server, write_study, 90), "--race", "--run", tmp_path / "run")
    # The race is cut short, so that some answers lie past their arm's last look and are in no figure.
    trials = tmp_path / "run/trials.jsonl"
    trials.write_text("".join(trials.read_text().splitlines(keepends=True)[:-3]))
    run = flowassay.load(tmp_path / "run")
    assert run.scores["look"].isna().any()
    links = links_of(run)
    assert len({each["filters"]["cases"] for each in having(links, "counted", "cases")}) > 1


def test_classes_when_the_scoring_stage_leaves_trials_out(server, write_study, aside, visit, tmp_path):
    aside("run", text_study(server, write_study, 12), "--run", tmp_path / "run")
    source = (NOTEBOOKS / "02_scoring.ipynb").read_text()
    edited = source.replace("run.grade().scores ", "run.grade().scores.query('case not in @LEFT_OUT') ")
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours/02_scoring.ipynb").write_text(edited.replace("@LEFT_OUT", r"[\"c0\", \"c4\"]"))
    aside("report", tmp_path / "run", "--out", tmp_path / "out", "--notebooks", tmp_path / "ours")
    tab = visit((tmp_path / "out/index.html").as_uri())
    links = follow_every_link(tab)
    assert {each["filters"]["cases"] for each in having(links, "counted", "cases")} == {"10"}
    assert having(links, "first", "trials")
    tab.goto(f"{tab.url.partition('#')[0]}#trials?arm=7")
    tab.get_by_role("heading", name="10 trials in 10 cases").wait_for()
    tab.get_by_role("button", name="Show them").click()
    tab.get_by_role("heading", name="12 trials in 12 cases").wait_for()


def test_a_notebooks_own_subset(imported, stages, visit, tmp_path):
    run = imported("own", [{"case": n, "arm": arm, "correct": n % 2} for n in range(9) for arm in "ab"])
    some = run.scores[run.scores["case"] < "4"]
    board = analysis.leaderboard(some, [run.metric]).assign(mean=[0.25, 0.5])
    show(board, scale=run.metric, among=some)
    show(pd.DataFrame({"arm": ["a"], "note": ["not a filter"], "trials": [3]}))
    show_evidence("one trial", "", {}, "3", arm="b", repeat=1)
    show_markup(trials_link(8, among=some) + trials_link(0, arm="a"))
    links = follow_every_link(visit(write_page(run, tmp_path / "out", stages.html)))
    assert [each["text"] for each in links] == ["a", "4", "b", "4", "a", "one trial", "8"]

    stages.html = ""
    show(board, scale=run.metric)
    with pytest.raises(AssertionError, match="The link counted 4 trials, but its filters find 9"):
        follow_every_link(visit(write_page(run, tmp_path / "other", stages.html)))
