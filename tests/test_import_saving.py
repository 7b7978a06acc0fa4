"""An import is all or nothing, and runs of the last release still take imports."""

import shutil

import pytest
from msgspec.structs import replace

import flowassay
from flowassay.records import Arm, Case, Source, Step, Study, Trial, digest, fingerprints
from flowassay.storage import store
from kills import killed_at_each_write


def write(folder, arm, rows="1,{0},1,\n2,{0},,timeout\n"):
    (folder / f"{arm}.csv").write_text("case,arm,ok,error\n" + rows.format(arm))
    return folder / f"{arm}.csv"


def state(folder):
    if not store.is_run(folder):
        return None
    run = store.open_run(folder)
    return run.study, run.trials, run.retried


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != store.LOCK}


@pytest.mark.parametrize("has_run", [False, True])
def test_an_import_killed_at_any_point_is_all_or_nothing(cli, tmp_path, has_run):
    start, run = tmp_path / "start", tmp_path / "run"
    start.mkdir()
    if has_run:
        cli("import", write(tmp_path, "a"), "--format", "table", "--run", start)
    command = ["import", write(tmp_path, "b"), write(tmp_path, "c"), "--format", "table", "--run", run]
    shutil.copytree(start, run)
    cli(*command)
    before, after, seen = state(start), state(run), []
    for _ in killed_at_each_write(command, start, run):
        seen.append(state(run))
        assert seen[-1] in (before, after)
        cli(*command)
        assert state(run) == after and store.open_run(run).superseded == 0
        assert set(files(run)) == {store.MANIFEST, store.SNAPSHOT, "trials.jsonl"}
    assert seen.count(before) > 5 and after in seen


def test_a_later_source_that_is_refused_leaves_the_run_as_it_was(cli, tmp_path):
    options = "--format", "table", "--run", tmp_path / "run"
    cli("import", write(tmp_path, "a"), *options)
    before = files(tmp_path / "run")
    said = cli("import", write(tmp_path, "b"), write(tmp_path, "a", "1,a,0,\n"), *options, exit=2)
    assert "other results" in said and files(tmp_path / "run") == before


def test_an_import_scores_each_trial_once_and_reports_failures(cli, write_study, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from pathlib import Path\n"
        "def ratio(case, trial):\n"
        f"    if (stop := Path({str(tmp_path)!r}, trial.output)).exists():\n"
        "        stop.unlink()\n"
        "        raise KeyboardInterrupt\n"
        "    print('scoring', trial.output)\n"
        "    return {'executable': 1} if trial.output == 'clash' else 1 / int(trial.output)\n"
    )
    study = write_study(scorers=["mine.py:ratio"], require={"executable": 0.5}, margin=0.1)

    def bring(arm, first, second, exit=0):
        (tmp_path / "t.csv").write_text(f"case,arm,output\nc0,{arm},{first}\nc1,{arm},{second}\n")
        options = "--format", "table", "--study", study, "--run", tmp_path / "run"
        return cli("import", tmp_path / "t.csv", *options, exit=exit)

    assert "already has a metric" in bring("a", 2, "clash", exit=2) and not (tmp_path / "run").exists()
    (tmp_path / "4").touch()
    assert "scoring 2" in bring("a", 2, 4, exit=130) and not store.is_run(tmp_path / "run")
    assert "scoring 2" not in bring("a", 2, 4)
    before, kept = files(tmp_path / "run"), store.read_snapshot(tmp_path / "run")
    assert (kept.require, kept.margin, kept.metric) == ({"executable": 0.5}, 0.1, None)
    assert "already has a metric" in bring("b", 5, "clash", exit=2) and files(tmp_path / "run") == before
    said = bring("b", 0, 5)
    assert "ZeroDivisionError" in said and said.count("scoring") == 2
    assert flowassay.load(tmp_path / "run").table["ratio"].fillna(-1).tolist() == [0.5, 0.25, -1, 0.2]


def test_a_folder_of_other_files_is_left_alone(cli, tmp_path):
    said = cli("import", write(tmp_path, "a"), "--format", "table", "--run", tmp_path, exit=2)
    assert "holds other files" in said and set(files(tmp_path)) == {"a.csv"}


@pytest.mark.parametrize("recorded", [{"correct": 1.0}, {"id": 5.0, "correct": 1.0}])
def test_a_run_of_the_last_release_takes_the_same_file_and_further_arms(cli, tmp_path, recorded):
    """That release stored no headline and no label, and took every number for a metric."""
    run = tmp_path / "run"
    trial = Trial("1", "", 1, "", "imported", [Step("imported")], recorded=recorded)
    cases, arms = [Case("1", "1", tags={"expected": "x"})], [Arm("a", imported=digest([trial]))]
    study = Study("a", None, cases, arms, 1, sources=[Source("table", "a.csv")])
    run.mkdir()
    store.save_study(run, study)
    with store.appending(run / "trials.jsonl") as append:
        append([replace(trial, arm="a", fingerprint=fingerprints(study)["1", "a"])])
    before = files(run)

    def bring(arm, label, exit=0):
        cells = ",".join(f"{value:g}" for value in recorded.values())
        (tmp_path / f"{arm}.csv").write_text(
            f"case,arm,expected,{','.join(recorded)}\n1,{arm},{label},{cells}\n"
        )
        return cli("import", tmp_path / f"{arm}.csv", "--format", "table", "--run", run, exit=exit)

    read_otherwise = "id" in recorded
    said = bring("a", "x", exit=2 if read_otherwise else 0)
    assert "already holds" in said and ("earlier release" in said) == read_otherwise and files(run) == before
    assert 'graded against "y"' in bring("b", "y", exit=2)
    assert "The headline is correct" in bring("b", "x") and len(store.open_run(run).trials) == 2
