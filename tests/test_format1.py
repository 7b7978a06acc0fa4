"""Folders of format 1 open whole without being changed, and are migrated by the first write."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import flowassay
from flowassay.storage import store
from folders import files_in
from kills import killed_at_each_write

FIXTURES = Path(__file__).parent / "format1"
RUNS = ["sampled", "packed", "imported", "rated", "reviewed"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch, server):
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "workspace"))
    monkeypatch.setenv("OPENAI_BASE_URL", server.arm()["api_base"])
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    server.reply = lambda _: '{"label": "a"}'


def has_its_old_scores(folder, name):
    scores = flowassay.load(folder).scores.drop(columns="reason").dropna(subset="value")
    old = pd.read_csv(FIXTURES / f"{name}-scores.csv", dtype=str).dropna(subset="value")
    # Agents have more metrics now, and all their old ones stand.
    scores = scores[scores["metric"].isin(old["metric"])] if name == "reviewed" else scores
    scores = scores[~scores["metric"].str.match(r"(f1|precision|recall|values_)")]  # Format 1 had none.
    return scores.to_csv(index=False) == old.to_csv(index=False)


def format_of(folder):
    return json.loads(Path(folder, "manifest.json").read_text())["format"]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_whole_and_no_file_of_it_changes(name):
    before = {path: path.read_bytes() for path in files_in(Path(name))}
    assert has_its_old_scores(name, name)
    assert {path: path.read_bytes() for path in before} == before
    assert all("derived" in path.parts for path in {*files_in(Path(name))} - before.keys())


@pytest.mark.parametrize("name", RUNS)
def test_a_packed_copy_of_it_is_the_same_run_in_format_2(cli, name):
    cli("pack", name, "--out", "copy")
    source, copy = flowassay.load(name), flowassay.load("copy")
    assert (format_of(name), format_of("copy")) == (1, 2) and has_its_old_scores("copy", name)
    assert (copy.run.trials, copy.run.ratings, copy.metrics) == (
        source.run.trials,
        source.run.ratings,
        source.metrics,
    )
    assert len(list(store.read_lines(Path("copy/reviews.jsonl"), store.Review))) == (
        3 if name == "reviewed" else 0
    )


def test_a_run_resumes_and_pays_only_for_what_it_lacks(cli, server):
    assert "Trials sampled: 1; already there: 2" in cli("run", "study.yaml", "--run", "sampled")
    [repair] = server.requests
    assert len(repair["messages"]) == 4 and Path("judge-calls.txt").read_text() == "c2\n"
    run = flowassay.load("sampled")
    assert run.table["judged"].count() == 3 and run.table["letters"].count() == 2
    assert not run.metrics["letters"].higher_is_better and len(run.run.retried) == 1
    assert format_of("sampled") == 2 and not Path("sampled/user-scores.json").exists()


def test_a_rated_run_resumes_with_its_ratings(cli, server):
    cli("run", "workflows.yaml", "--run", "rated")
    assert not server.requests and format_of("rated") == 2 and has_its_old_scores("rated", "rated")


def test_an_import_takes_another_arm_and_an_old_copy_is_packed_again(cli):
    Path("more.csv").write_text("case,arm,correct,output\n1,c,1,yes\n2,c,0,no\n")
    cli("import", "more.csv", "--format", "table", "--run", "imported")
    assert flowassay.load("imported").table["letters"].fillna(-1).tolist() == [3, 2, 3, 6, -1, -1]
    cli("pack", "sampled", "--out", "packed")
    assert has_its_old_scores("packed", "packed") and not Path("packed/user-scores.json").exists()
    assert format_of("imported") == format_of("packed") == 2


def test_a_skills_output_resumes(cli, server):
    assert "Results: 2; for review: 0; pending: 0" in cli(
        "skill", "retry", "skill.yaml", "--out", "skill-output"
    )
    assert [request["messages"][1]["content"] for request in server.requests] == ["unlucky"]


def test_a_migration_killed_at_any_point_loses_nothing(cli):
    run, formats = Path("run").resolve(), set()
    command = ["score", run, f"{Path('scorers.py').resolve()}:judged"]
    for _ in killed_at_each_write(command, FIXTURES / "sampled", run):
        formats.add(format_of(run))
        assert has_its_old_scores(run, "sampled")
        cli(*command)
        assert has_its_old_scores(run, "sampled") and format_of(run) == 2
        assert not (run / "user-scores.json").exists()
    assert formats == {1, 2} and not Path("judge-calls.txt").exists()
