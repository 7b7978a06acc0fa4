"""What only a large run meets, brought about on small ones: trials on disk, several cores, and progress."""

import io
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import psutil
import pytest

import flowassay
from flowassay.records import digest, digest_items
from flowassay.report import csvfiles
from flowassay.runs import grading, trialtables
from flowassay.storage import store, trials
from flowassay.work import parallel, progress

ROOT = Path(__file__).parents[1]
FRAME = pd.DataFrame(
    {
        "case": list("abcabc"),
        "arm": list("xxxyyy"),
        "scenario": ["easy", "easy", "hard"] * 2,
        "correct": [1, 0, 1, 1, None, 0],
        "seconds": [1.0, 2, 3, 4, None, 6],
        "error": [None] * 4 + ["timeout", None],
        "output": ["short", "long " * 5000, "c", "d", None, "f"],
    }
)
needs_cores = pytest.mark.skipif(psutil.cpu_count() < 2, reason="there is one core")


def test_trials_on_disk_and_in_batches_give_the_same_run(tmp_path, monkeypatch):
    held = flowassay.import_results(FRAME, folder := tmp_path / "run")
    shutil.rmtree(folder / "derived")
    monkeypatch.setattr(trials, "MOST_BYTES_HELD", 0)
    monkeypatch.setattr(trialtables, "_TRIALS_AT_ONCE", 2)
    fetched = flowassay.load(folder)
    shutil.rmtree(folder)
    assert fetched.run.trials == held.run.trials
    for name in ("trials", "scores", "table", "lengths"):
        pd.testing.assert_frame_equal(getattr(fetched, name), getattr(held, name))


def test_a_prompt_around_the_inputs_is_stored_once(tmp_path):
    rules, other, closing = "Follow the rules. " * 100, "Other é rules. " * 100, " Be brief." * 100
    inputs = [f"{rules}{number}{closing}" for number in range(20)]
    inputs += [f"{other}a", f"{other}b{closing}", rules + rules + "alone", "short", closing.strip()]
    table = pd.DataFrame({"case": range(len(inputs)), "arm": "a", "input": inputs, "correct": 1})
    run = flowassay.import_results(table, tmp_path / "run")
    assert [case.input for case in run.study.cases] == inputs
    assert (tmp_path / "run/study.json").stat().st_size < sum(map(len, inputs)) / 4


@pytest.mark.parametrize("items", [[], [1], [{"b": 1, "a": "é"}, None]])
def test_a_list_has_one_digest_however_it_is_read(items):
    assert digest_items(iter(items)) == digest(items)


def test_a_second_leaderboard_is_read_and_one_of_edited_scores_is_not(tmp_path, monkeypatch):
    first = flowassay.import_results(FRAME, tmp_path / "run").leaderboard()
    edited = flowassay.load(tmp_path / "run")
    edited.scores.loc[:, "value"] = 0.0
    assert edited.leaderboard()["mean"].tolist() == [0, 0] != first["mean"].tolist()
    monkeypatch.delattr(flowassay.analysis.ranking, "tiered_leaderboard")
    pd.testing.assert_frame_equal(flowassay.load(tmp_path / "run").leaderboard(), first)


def test_later_stages_read_the_scores_that_were_kept(tmp_path):
    run = flowassay.import_results(FRAME, tmp_path / "run")
    for kept in (run.scores, run.scores.assign(value=0.5)):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        flowassay.Tables(run, tmp_path / "out").keep(scores=kept)
        later = flowassay.Tables(flowassay.load(run.folder), tmp_path / "out")
        pd.testing.assert_frame_equal(later.read("scores", "02_scoring"), kept)
    flowassay.Tables(run, tmp_path / "before").keep(scores=run.scores)
    grown = flowassay.import_results(FRAME.assign(arm=list("vvvwww")), run.folder)
    pd.testing.assert_frame_equal(flowassay.Tables(grown, tmp_path / "before").read("scores", ""), run.scores)


def test_the_documented_query_runs_in_duckdb(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flowassay.import_results(FRAME, "data/runs/results")
    [query] = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/parquet.md").read_text(), re.S)
    rows = duckdb.connect(config={"autoinstall_known_extensions": False}).sql(query).fetchall()
    assert rows == [("x", "easy", 0.5, 1.5), ("x", "hard", 1, 3), ("y", "easy", 1, 4), ("y", "hard", 0, 6)]


def test_the_documented_columns_are_the_stored_ones(tmp_path):
    folder = shutil.copytree(ROOT / "data/recorded/workflow", tmp_path / "run", ignore=lambda *_: ["derived"])
    flowassay.load(folder)
    sections = re.findall(r"(?ms)^## `(\w+)`$(.*?)(?=^## )", (ROOT / "docs/parquet.md").read_text())
    assert len(sections) == 3
    for name, text in sections:
        named = re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\|[^|]*\|", text)))
        [path] = folder.glob(f"derived/tables-*/{name}.parquet")
        assert ["case", "arm", "repeat", *named] == list(pd.read_parquet(path))


def test_a_csv_file_is_what_pandas_would_write(tmp_path, monkeypatch):
    monkeypatch.setattr(csvfiles, "_ROWS_AT_ONCE", 3)
    table = pd.DataFrame(
        {
            "a,b": ["x", 'say "é"', None, "one\ntwo", ""],
            "value": [1.0, -1e-7, np.nan, 1e22, 0.1 + 0.2],
            "count": pd.array([1, None, -3, 2**60 + 1, 1], "Int64"),
            "real": [True, False, True, True, False],
            "level": pd.Categorical(["b", "a,", None, "b", "b"]),
        }
    )
    for each in (table, table[["value"]], table[:0]):
        csvfiles.write_csv(each, tmp_path / "t.csv")
        assert (tmp_path / "t.csv").read_bytes() == each.to_csv(index=False, lineterminator="\r\n").encode()


@needs_cores
def test_grading_on_all_cores_gives_the_same_grades(monkeypatch):
    run = store.open_run(ROOT / "data/recorded/tickets")
    alone = list(grading._graded("version", run, run.trials[:40]))
    monkeypatch.setattr(parallel, "PAYS_FROM_SECONDS", 0)
    monkeypatch.setattr(parallel, "TIMED_SECONDS", 0)
    monkeypatch.setattr(grading, "_TRIALS_IN_A_JOB", 3)
    before, spread, helpers = set(psutil.Process().children()), [], set()
    for line in grading._graded("version", run, run.trials[:40]):
        spread.append(line)
        helpers |= set(psutil.Process().children()) - before
    assert spread == alone and len(alone) == 40 and len(helpers) >= 2


@needs_cores
def test_workers_need_no_main_guard_and_end_with_a_killed_parent(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, time\n"
        "from flowassay.work import parallel\n"
        "parallel.PAYS_FROM_SECONDS = parallel.TIMED_SECONDS = 0\n"
        "print('started', flush=True)\n"
        "for pid in parallel.spread(lambda: lambda job: [time.sleep(job) or os.getpid()], iter([0, 0, 99, 99]), 4):\n"
        "    print(pid, flush=True)\n"
    )
    with psutil.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE, text=True) as script:
        started, own, worker = (script.stdout.readline().strip() for _ in range(3))
        children = script.children(recursive=True)
        script.kill()
        assert (started, int(own)) == ("started", script.pid) and int(worker) in [
            each.pid for each in children
        ]
        began = time.monotonic()
        assert script.stdout.read() == ""  # It ends when the last process that could write to it does.
        assert time.monotonic() - began < 60


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_is_a_bar_on_a_terminal_and_a_few_lines_in_a_log(is_terminal, monkeypatch):
    stream, clock = io.StringIO(), [0.0]
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    for name in ("tqdm.std.time", "flowassay.work.progress.monotonic"):
        monkeypatch.setattr(name, lambda: clock[0])
    assert list(progress.progress(range(3), "Quick", "rows")) == [0, 1, 2] and not stream.getvalue()
    for _ in progress.progress(range(1000), "Reading", "rows"):
        clock[0] += 1
    if is_terminal:
        assert stream.getvalue().count("\rReading") > 100 and "\n" not in stream.getvalue()
    else:
        lines = stream.getvalue().split("\n")
        assert lines[0] == "Reading: 10 of 1,000 rows in 10 s." and 4 < len(lines) < 10
        assert "\r" not in stream.getvalue()
