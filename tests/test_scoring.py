"""Scoring is stored and resumable, and one failure loses one score."""

import asyncio
import importlib
import subprocess
import sys
import threading
from pathlib import Path

import grimp
import pytest

import flowassay
from flowassay import Score
from flowassay.kinds.extraction.scorer import ExtractionScorer
from flowassay.runs.versions import ABOVE_GRADERS, function_version

JUDGE = """
import os, random
from pathlib import Path
from flowassay import Score
HOME = Path({home!r})

{kind} judge(case, trial):
    if (HOME / f"kill-{{case.id}}").exists():
        os.kill(os.getpid(), 9)
    with (HOME / "calls").open("a") as calls:
        calls.write(case.id + " ")
    if (HOME / f"fail-{{case.id}}").exists():
        raise OSError("refused " + os.environ["JUDGE_API_KEY"])
    return Score(random.random(), "seen with " + os.environ["JUDGE_API_KEY"])
"""
KEY = "sk-judge-0123456789abcdef"


@pytest.fixture(params=["def", "async def"])
def judged(request, server, label_study, cli, tmp_path, monkeypatch):
    """Runs a study with a judge, and gives what was printed and the cases that were judged."""
    monkeypatch.setenv("JUDGE_API_KEY", KEY)
    (tmp_path / "mine.py").write_text(JUDGE.format(home=str(tmp_path), kind=request.param))

    def run(labels, scorers=("mine.py:judge",)):
        (tmp_path / "calls").write_text("")
        study = label_study(labels, arms={"a": server.arm()}, scorers=list(scorers), concurrency=1)
        return cli("run", study, "--run", tmp_path / "run"), (tmp_path / "calls").read_text().split()

    return run


@pytest.fixture
def run(imported):
    return imported(
        "run", [{"case": n, "arm": arm, "ok": 1, "output": "x" * n} for n in range(1, 9) for arm in "ab"]
    )


def rows_of(folder, metric):
    return flowassay.load(folder).scores.query("metric == @metric").reset_index(drop=True)


def test_a_judge_is_asked_only_about_what_changed(judged, tmp_path):
    assert judged("ab")[1] == ["c0", "c1"]
    first = rows_of(tmp_path / "run", "judge")
    assert judged("ab")[1] == [] and rows_of(tmp_path / "run", "judge").equals(first)
    assert judged("abc")[1] == ["c2"] and judged("aXc")[1] == ["c1"]
    source = (tmp_path / "mine.py").read_text()
    (tmp_path / "mine.py").write_text(source + "# edited")
    assert judged("ab")[1] == ["c0", "c1"]
    (tmp_path / "mine.py").write_text(source)
    assert judged("ab")[1] == [] and rows_of(tmp_path / "run", "judge").equals(first)


def test_one_failure_loses_one_score_until_the_next_pass(judged, cli, tmp_path):
    (tmp_path / "fail-c1").touch()
    printed, _ = judged("abc")
    assert 'case "c1", repeat 1, raised OSError: refused [key]' in printed
    rows = rows_of(tmp_path / "run", "judge")
    assert rows["value"].isna().tolist() == [False, True, False] and rows["source"][1] == "provider error"
    assert rows["reason"][0] == "seen with [key]" and "refused [key]" in rows["reason"][1]
    assert KEY not in (tmp_path / "run/scores.jsonl").read_text()
    (tmp_path / "fail-c1").unlink()
    assert judged("abc")[1] == ["c1"] and rows_of(tmp_path / "run", "judge")["value"].count() == 3


def test_a_killed_pass_resumes(judged, tmp_path):
    judged("abcd", scorers=())
    (tmp_path / "kill-c2").touch()
    command = [sys.executable, "-m", "flowassay", "score", "run", "mine.py:judge"]
    assert subprocess.run(command, cwd=tmp_path).returncode == -9
    (tmp_path / "kill-c2").unlink()
    assert judged("abcd")[1] == ["c2", "c3"]


def test_cancelling_a_sample_stops_its_scoring(judged, label_study, server, tmp_path):
    judged("abcd", scorers=())
    study = flowassay.load_study(
        label_study("abcd", arms={"a": server.arm()}, scorers=["mine.py:judge"], concurrency=1)
    )

    async def cancel_soon():
        task = asyncio.create_task(flowassay.sample(study, tmp_path / "run"))
        while not (tmp_path / "calls").read_text():
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel_soon())
    assert judged("abcd")[1] == ["c1", "c2", "c3"]


def test_async_scorers_run_together_under_a_running_loop(run):
    together = asyncio.Barrier(8)

    async def size(case, trial):
        await asyncio.wait_for(together.wait(), 20)
        return {
            "size": Score(len(trial.output), "half an emoji \ud83d"),
            "is_b": trial.arm == "b",
            "none": None,
        }

    async def cell():
        return run.add_scorer(size)

    scored = asyncio.run(cell())
    assert scored.table["size"].tolist() == [*range(1, 9)] * 2 and scored.table["is_b"].sum() == 8
    assert set(scored.scores["reason"].dropna()) == {"half an emoji ?"}


def test_failed_scores_count_as_missing_even_where_every_arm_lacks_them(run, capsys):
    def good(case, trial):
        return trial.arm == "b" if case.id == "1" else 1 / 0

    folder = run.add_scorer(good).folder
    assert "missing until the next pass: 14" in capsys.readouterr().err
    assert flowassay.load(folder, "good").decide().decision == "blocked"


def test_a_function_that_counts_its_calls_is_not_scored_again(run):
    calls = []

    def size(case, trial):
        calls.append(case.id)
        return len(trial.output)

    assert run.add_scorer(size).scores.equals(run.add_scorer(size).scores) and len(calls) == 16


CELL = """
import re
LIMIT, WORDS, PATTERN = 3, {"a", "b"}, re.compile("x+")
class Rule:
    def holds(self, text): return "y" in text
def helper(text): return len(text) > LIMIT and helper(text[1:])
def make(weight):
    def score(case, trial, least=1):
        return weight * least * Rule().holds(trial) + sum(helper(w) for w in WORDS) + bool(PATTERN.match(trial))
    return score
score = make(2)
"""


def version_of(cell, **names):
    namespace = {"__name__": "__main__", **names}
    exec(cell, namespace)
    return function_version(namespace["score"])


@pytest.mark.parametrize(
    "edit",
    [
        ("= 3", "= 4"),
        ('"b"', '"c"'),
        ("x+", "x*"),
        ('"y"', '"z"'),
        ("> L", "< L"),
        ("t=1", "t=5"),
        ("e(2", "e(3"),
    ],
)
def test_a_notebook_functions_version_follows_all_that_it_uses(edit):
    assert version_of(CELL) == version_of("UNUSED = 1\n\n" + CELL) != version_of(CELL.replace(*edit))


def test_a_function_that_cannot_be_described_has_a_new_version_each_time():
    cell, client = "def score(case, trial): return client", threading.Lock()
    assert version_of(cell, client=client) != version_of(cell, client=client)


def test_an_imported_functions_version_follows_its_files_and_what_is_loaded(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "my_limits.py").write_text("LIMIT = 1")
    (tmp_path / "my_scorers.py").write_text(
        "import threading, my_limits\nclient = threading.Lock()\n"
        "def score(case, trial): return client and my_limits.LIMIT"
    )
    score = importlib.import_module("my_scorers").score
    versions = [function_version(score), function_version(score)]
    (tmp_path / "my_limits.py").write_text("LIMIT = 22")
    versions.append(function_version(score))
    importlib.reload(sys.modules["my_limits"])
    assert versions[0] == versions[1] and len({*versions, function_version(score)}) == 3


def test_a_graders_version_covers_all_that_it_imports():
    imported = grimp.build_graph("flowassay", cache_dir=None).find_upstream_modules("flowassay.runs.grading")
    layers = {name.split(".")[1] for name in imported - {"flowassay"}}
    assert "kinds" in layers and not layers & {Path(name).stem for name in ABOVE_GRADERS}


def test_the_built_in_grader_fails_and_resumes_like_any_scorer(
    server, label_study, cli, tmp_path, monkeypatch
):
    server.reply = lambda _: '{"label": "a"}'
    assess, graded, faults = ExtractionScorer.assess, [], {"c1": ValueError("bug"), "c2": KeyboardInterrupt()}

    def faulty(self, case, trial):
        graded.append(case.id)
        if case.id in faults:
            raise faults[case.id]
        return assess(self, case, trial)

    monkeypatch.setattr(ExtractionScorer, "assess", faulty)
    study = label_study("aab", arms={"a": server.arm()})
    cli("run", study, "--run", tmp_path / "run", exit=130)
    del faults["c2"]
    assert "raised ValueError: bug" in cli("run", study, "--run", tmp_path / "run")
    faults.clear()
    rows = rows_of(tmp_path / "run", "usable")
    assert graded == ["c0", "c1", "c2", "c1", "c2", "c1"] and rows["value"].tolist() == [1, 1, 0]
    assert rows["reason"].notna().tolist() == [False, False, True]
