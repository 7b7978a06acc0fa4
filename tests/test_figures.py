"""Figures outside the page: as files of a report, and on an analyst's own axes."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import matplotlib.pyplot as plt
import nbformat
import pandas as pd
import pytest

import flowassay
from flowassay.present import plots
from flowassay.present.words import RATE
from flowassay.report import stages

RECORDED = Path(__file__).parents[1] / "data/recorded"
ARMS = ["$a_b_c$ <b>", "通义_千问"]
ROWS = [
    {"case": n, "arm": arm, "repeat": repeat, "correct": int(n + repeat < passes), "tokens": 10 + n * passes}
    | {"language": "zh" if n < 6 else "en"}
    for arm, passes in zip(ARMS, (4, 12), strict=True)
    for n in range(12)
    for repeat in (1, 2, 3)
]
CHAPTER = """
import flowassay, matplotlib.pyplot as plt, pandas as pd
from flowassay.present import plots
from flowassay.present.display import heading
plots.use_style()
run = flowassay.load(RUN)
flowassay.Tables(run, OUT).write(scores=run.scores, decision=run.decide().table, warnings=run.decide().table[:0])
heading("../Correct 答案: what it means")
plots.finish(plots.stacked(pd.DataFrame({"broken": [1, 2]}, run.arms), plots.axes(), "first"))
"""
OWN = "plots.finish(run.plot.leaderboard(), 'score')\nfor _ in 'ab':\n    plt.bar([1], [2], hatch='/'); plt.show()"
REPORT = """
import pathlib, sys
from flowassay import cli
from flowassay.report import stages
stages.find_stages = lambda _: [pathlib.Path(stages.LAST).resolve()]
sys.exit(cli.main(["report", "run", "--out", sys.argv[1]]))
"""


@pytest.fixture
def ax():
    figure, (own, other) = plt.subplots(1, 2, figsize=(12, 4))
    yield own
    assert not other.has_data()
    plt.close(figure)


def labels(axis):
    return [each.get_text() for each in axis.get_ticklabels()]


def test_a_reports_figures_stand_alone_and_are_the_same_in_each_build(imported, tmp_path, cli):
    imported("run", ROWS)
    code, text = nbformat.v4.new_code_cell, nbformat.v4.new_markdown_cell
    cells = [code("RUN = METRIC = ''\nOUT = ''", metadata={"tags": ["parameters"]}), code(CHAPTER)]
    cells += [text("## Our own"), code(OWN), code(OWN, metadata={"tags": ["notebook-only"]})]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / stages.LAST)
    builds = []
    for seed in "12":
        command = [sys.executable, "-c", REPORT, seed]
        subprocess.run(command, cwd=tmp_path, check=True, env=os.environ | {"PYTHONHASHSEED": seed})
        builds.append({path.name: path.read_bytes() for path in (tmp_path / seed / "figures").iterdir()})
    assert builds[0] == builds[1]
    ends = ["correct-答案", "our-own-score", "our-own", "our-own-2"]
    assert set(builds[0]) == {f"08-summary-{end}.svg" for end in ends}
    page = (tmp_path / "1/index.html").read_text()
    assert "#trials?arm=" in page and page.count('href="figures/') == 4
    for content in builds[0].values():
        parts = list(ElementTree.fromstring(content).iter())
        targets = [value for each in parts for value in each.attrib.values() if value.startswith("url(#")]
        targets += [value for each in parts for name, value in each.attrib.items() if name.endswith("href")]
        assert targets and {each.strip(")").partition("#")[2] for each in targets} <= {
            each.get("id") for each in parts
        }
    assert set(ARMS) <= set(ElementTree.fromstring(builds[0]["08-summary-our-own-score.svg"]).itertext())
    (tmp_path / "1/figures/08-summary-our-own.svg").write_text("edited")
    assert "flowassay did not write this" in cli("report", tmp_path / "run", "--out", tmp_path / "1", exit=2)


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize(
    "kind",
    ["leaderboard", "differences", "stability", "pass_k", "spending", "slices", "quality_against_cost"],
)
def test_a_plot_is_drawn_on_the_given_axes_and_changes_nothing_else(imported, ax, monkeypatch, kind):
    run, style, figures = imported("run", ROWS), dict(mpl.rcParams), plt.get_fignums()
    monkeypatch.setattr(plt, "show", pytest.fail)
    assert getattr(run.plot, kind)(*["language"][: kind == "slices"], ax=ax) is ax and ax.has_data()
    ax.figure.canvas.draw()  # A name would fail here if it were taken for maths.
    assert dict(mpl.rcParams) == style and plt.get_fignums() == figures


def test_a_plot_has_the_figures_of_its_slice(imported, ax):
    run = imported("run", ROWS)
    board = run.leaderboard("tokens", language="zh")
    run.plot.leaderboard("tokens", ax, language="zh")
    lines, dots = ax.collections
    assert (
        labels(ax.yaxis) == board["arm"].tolist()
        and dots.get_offsets()[:, 0].tolist() == board["mean"].tolist()
    )
    assert [line[:, 0].tolist() for line in lines.get_segments()] == board[
        ["low", "high"]
    ].to_numpy().tolist()
    for kind in (run.plot.faults, run.plot.race, run.plot.waterfall, lambda: run.plot.stability("tokens")):
        with pytest.raises(flowassay.InputError, match="This plot needs"):
            kind()


def test_a_plain_script_draws_faults_and_layers_with_no_shell(tmp_path):
    script = f"""
import flowassay, IPython
from flowassay.present import plots
plots.use_style()
run = flowassay.load({str(RECORDED / "tickets")!r})
run.plot.faults().figure.savefig("faults.svg")
run.plot.waterfall().figure.savefig("layers.svg")
assert IPython.get_ipython() is None
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    faults = (tmp_path / "faults.svg").read_text()
    assert (
        "% of answers" in faults
        and "#trials" not in faults
        and "repair 1" in (tmp_path / "layers.svg").read_text()
    )


@pytest.mark.parametrize("columns", [2, 9])
def test_a_heatmap_splits_no_word_and_keeps_the_users_names(ax, columns):
    names = pd.Index([f"hallucination_of kind{n}" for n in range(columns)], name="metric")
    grid = pd.DataFrame(0.25, pd.Index(["gpt_4", "b"], name="arm"), names).mask(
        lambda grid: grid.cumsum() > 0.3
    )
    assert plots.heatmap(grid, RATE, ax=ax) is ax
    assert [each.split() for each in labels(ax.xaxis)] == [
        ["hallucination", "of", f"kind{n}"] for n in range(columns)
    ]
    assert labels(ax.yaxis) == ["gpt_4", "b"] and [each.get_text() for each in ax.texts] == ["25%"] * columns


def test_a_confusion_matrix_and_an_axis_of_points_are_drawn_on_given_axes(ax):
    counts = pd.DataFrame(
        {"expected": ["a", "a"], "given": ["a", "$_$"], "trials": [3, 1], "share": [0.75, 0.25]}
    )
    assert plots.confusion_matrix(counts, ax=ax) is ax and labels(ax.xaxis) == ["a", "$_$"]
    ax.figure.canvas.draw()
    ax.clear()
    effects = pd.DataFrame([{"pair": "b", "difference": 0.2, "low": 0.1, "high": 0.3, "real": True}])
    assert "20" in labels(plots.effects(effects, "pair", RATE, ax).xaxis)
