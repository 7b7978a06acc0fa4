"""The notebooks own the analysis: a change in one stage reaches the decision."""

import re
import shutil
from html import unescape
from pathlib import Path

import pandas as pd
import pytest

import flowassay
from flowassay import analysis
from flowassay.present.sentences import decision_of
from stages import NOTEBOOKS

RELEASED = Path(__file__).with_name("released_notebooks")
# All but the tour and the sampling, which awaits. The summary is last.
ALL = sorted(
    (path.stem for path in NOTEBOOKS.glob("*.ipynb")), key=lambda name: (name == "08_summary", name)
)[2:]
# b is ahead on four cases of fourteen, so p = 0.125.
CLOSE = [
    {"case": n, "arm": arm, "correct": int(n < passes)}
    for arm, passes in (("a", 9), ("b", 13))
    for n in range(14)
]


def edit(notebook, old, new):
    text = notebook.read_text()
    assert old in text
    notebook.write_text(text.replace(old, new))


def test_alpha_in_a_workspace_decides(imported, cli, tmp_path, monkeypatch):
    run = imported("run", CLOSE)
    assert run.decide().decision == "undecided"
    cli("init", tmp_path / "ours", "--kind", "extraction")
    monkeypatch.chdir(tmp_path / "ours")
    edit(Path("notebooks/04_mcnemar.ipynb"), "ALPHA = 0.05", "ALPHA = 0.2")
    cli("report", run.folder, "--out", "reports/run")
    cli("index", "reports")
    assert pd.read_csv("reports/run/tables/decision.csv")[["decision", "arm"]].iloc[0].tolist() == [
        "ship",
        "b",
    ]
    for page in ("reports/run/index.html", "reports/index.html"):
        assert re.search('<p class="lead">(.*?)</p>', Path(page).read_text())[1].startswith("<b>Ship b: ")
    page = unescape(Path("reports/run/index.html").read_text())
    assert "80% interval +" in page and "The difference is real" in page and "do not show" not in page
    assert not list(Path("reports/run").rglob("*.parquet"))


@pytest.mark.parametrize(
    ("stage", "old", "new", "decision"),
    [
        ("04_mcnemar", "exact=True", "exact=False, correction=False", "ship"),
        (
            "02_scoring",
            "scores = run.grade().scores ",
            "scores = run.grade().scores.query('case not in [\\\"0\\\"]') ",
            "undecided",
        ),
    ],
)
def test_an_edited_method_reaches_the_decision(
    imported, stages, tmp_path, monkeypatch, stage, old, new, decision
):
    shutil.copytree(NOTEBOOKS, tmp_path / "edited", ignore=shutil.ignore_patterns(".*"))
    edit(tmp_path / f"edited/{stage}.ipynb", old, new)
    monkeypatch.setattr("stages.NOTEBOOKS", tmp_path / "edited")
    row = stages(imported("run", CLOSE))["comparisons"].iloc[0]
    assert (row["p"], row["cases"]) != (0.125, 14)
    assert stages["decision"]["decision"].tolist() == [decision]


@pytest.mark.parametrize(
    ("rows", "first_words"),
    [
        ([row for row in CLOSE if (row["arm"] == "a") == (row["case"] < 7)], "Blocked: no case"),
        ([row for row in CLOSE if row["arm"] == "a" or row["case"] < 2], "Blocked: missing"),
        ([row | {"scenario": f"s{row['case'] % 2}", "seconds": 1} for row in CLOSE], "Undecided: b leads"),
        (
            [{"case": n, "arm": arm, "loss": 7.5 * n + len(arm)} for arm in ("a", "bb") for n in range(9)],
            "Ship a",
        ),
    ],
)
def test_every_stage_copes_with_an_odd_run(imported, stages, rows, first_words):
    stages(imported("run", rows), *ALL)
    assert f'<p class="lead">{first_words}' in re.sub("</?b>", "", stages.html)


def test_an_arm_left_out_of_the_scores_does_not_block(imported):
    run = imported("run", CLOSE + [{"case": n, "arm": "c", "correct": int(n < 2)} for n in range(14)])
    assert decision_of(run, scores=run.scores.query("arm != 'a'")).decision == "ship"


def test_every_table_follows_the_cases_that_scoring_keeps(imported, stages, tmp_path, monkeypatch):
    shutil.copytree(NOTEBOOKS, tmp_path / "edited", ignore=shutil.ignore_patterns(".*"))
    edit(
        tmp_path / "edited/02_scoring.ipynb", "run.grade().scores ", "run.scores[run.scores['case'] >= 'f'] "
    )
    monkeypatch.setattr("stages.NOTEBOOKS", tmp_path / "edited")
    rows = [
        {"case": f"{group}{n}", "arm": arm, "correct": int(n > 9), "cost": cost}
        for group, costs in (("earlier", (0.5, 0.01)), ("later", (0.001, 0.01)))
        for arm, cost in zip("ab", costs, strict=True)
        for n in range(150)
    ]
    run = imported("run", rows, "--margin", "0.05")
    assert run.decide().arm == "b"
    assert stages(run, *ALL)["decision"]["arm"].tolist() == ["a"]
    assert "leaves out 300 of the run" in stages.html and "missing" not in stages.html

    tickets = flowassay.load(NOTEBOOKS.parent / "data/recorded/tickets")
    kept = tickets.scores[tickets.scores["case"].isin(list(tickets.cases)[:5])]
    narrowed = tickets.within(kept)
    for table in (narrowed.trials, narrowed.first_faults, narrowed.attempts, narrowed.calls, narrowed.causes):
        assert set(table["case"]) <= set(kept["case"]) and len(table)
    assert len(tickets.trials) == 300


def test_a_chapters_table_keeps_its_index_and_replaces_no_other(imported, stages):
    stages(run := imported("run", CLOSE))
    tables = flowassay.Tables(run, stages.folder)
    tables.write(by_case=analysis.case_means(run.scores, run.metric))
    assert list(pd.read_csv(stages.folder / "by_case.csv")) == ["case", "a", "b"]
    tables.write(leaderboard=run.scores)
    assert [len(pd.read_csv(stages.folder / f"{name}.csv")) for name in ("leaderboard", "leaderboard_2")] == [
        2,
        28,
    ]


def test_a_run_with_no_answer_still_gets_its_decision(server, write_study, cli, stages, tmp_path):
    arms = {"a": server.arm(api_key_env="NOT_SET_ANYWHERE")}
    assert "Blocked: no arm has given" in cli(
        "run", write_study(arms=arms), "--run", tmp_path / "run", exit=1
    )
    assert (
        '<p class="lead"><b>Blocked: </b>no arm has given'
        in stages(flowassay.load(tmp_path / "run"), *ALL).html
    )


def test_the_manuals_chapter_works_as_written(imported, stages):
    stages(run := imported("run", CLOSE))
    [code] = re.findall(r"```python\n(.*?)```", (NOTEBOOKS.parent / "docs/notebooks.md").read_text(), re.S)
    exec(code, {"RUN": run.folder, "METRIC": "", "OUT": stages.folder})
    assert pd.read_csv(stages.folder / "first_tries.csv")["arm"].tolist() == ["b", "a"]


def test_a_released_workspace_is_upgraded_and_keeps_its_edits(imported, cli, tmp_path, monkeypatch):
    run, folder = imported("run", CLOSE), tmp_path / "old/notebooks"
    folder.mkdir(parents=True)
    for path in RELEASED.iterdir():
        shutil.copy(path, folder / f"{path.stem}.ipynb")
    edit(folder / "03_stability.ipynb", "../data/recorded/workflow", "../data/runs/first")
    edit(folder / "04_mcnemar.ipynb", "Is the difference real?", "Our own title")
    shutil.copy(RELEASED / "03_stability.json", folder / "20_ours.ipynb")
    edited = (folder / "04_mcnemar.ipynb").read_bytes()
    monkeypatch.chdir(folder.parent)
    assert "flowassay upgrade notebooks" in cli("report", run.folder, "--out", "report", exit=2)
    said = cli("upgrade")
    assert (
        "Your edited 04_mcnemar.ipynb" in said
        and "Your 20_ours.ipynb has `from flowassay.present import" in said
    )
    assert [(path.name, path.read_bytes()) for path in (folder / "before-upgrade").iterdir()] == [
        ("04_mcnemar.ipynb", edited)
    ]
    assert {path.name for path in folder.glob("*.ipynb")} == {
        "20_ours.ipynb",
        *(path.name for path in NOTEBOOKS.glob("*.ipynb")),
    }
    assert "ALPHA" in (folder / "04_mcnemar.ipynb").read_text() and "up to date" in cli("upgrade")
