"""The report's speed: against notebooks that only import the libraries, and as a run grows to a million trials."""

import asyncio
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from unittest import mock

import nbformat
import psutil
from playwright.sync_api import sync_playwright

from flowassay import load_study, sample
from flowassay.report.stages import find_stages
from scripted import ScriptedServer

CHAT2WORKFLOW = Path(__file__).parents[3] / "shared/data/chat2workflow"
LIBRARIES = (
    "import jsonschema, matplotlib.pyplot, networkx, pandas, seaborn, statsmodels.stats.contingency_tables"
)
BARE = """
import sys, papermill
for _ in range(int(sys.argv[2])):
    papermill.execute_notebook(sys.argv[1], None, progress_bar=False, kernel_name="python3")
"""
LEADERBOARD = "import sys, flowassay; flowassay.load(sys.argv[1]).leaderboard()"
PANDAS = "import sys, pandas; pandas.read_parquet(sys.argv[1]).groupby(['metric', 'arm'])['value'].mean()"
PROMPT = random.Random(0).randbytes(2048).hex()


def measured(*arguments):
    """Seconds, and the peak memory in MB of the process with its kernel."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    while process.poll() is None:
        try:
            peak = max(
                peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
            )
        except psutil.Error:
            continue
        time.sleep(0.05)
    assert process.returncode == 0, process.stderr.read().decode()
    return time.perf_counter() - started, peak / 1e6


def flowassay(*arguments):
    return measured("-m", "flowassay", *arguments)


def against_imports(folder):
    if not CHAT2WORKFLOW.is_dir():
        print("Skipped the Chat2Workflow report: its data is not beside this checkout.")
        return
    stages = len(find_stages())
    nbformat.write(
        nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(LIBRARIES)], metadata={"language_info": {"name": "python"}}
        ),
        folder / "bare.ipynb",
    )
    with mock.patch.dict(os.environ, FLOWASSAY_ENGINES=str(folder / "no engines")):
        flowassay("import", CHAT2WORKFLOW, "--format", "chat2workflow", "--run", folder / "run")
    bare, _ = measured("-c", BARE, folder / "bare.ipynb", stages)
    first, _ = flowassay("report", folder / "run", "--out", folder / "out")
    again, _ = flowassay("report", folder / "run", "--out", folder / "out")
    print(
        f"Chat2Workflow report: {first:.1f} s; {stages} notebooks that only import, from one process: {bare:.1f} s."
    )
    print(f"  ratio {first / bare:.2f} (target: at most 1.5). With nothing changed: {again:.1f} s.")


def write_table(path, trials, arms=20, repeats=2):
    chance = random.Random(0)
    with path.open("w") as file:
        for case in range(trials // arms // repeats):
            difficulty = chance.random()
            for arm in range(arms):
                for repeat in range(1, repeats + 1):
                    row = {
                        "case": f"case-{case}",
                        "arm": f"arm-{arm}",
                        "repeat": repeat,
                        "scenario": f"kind {case % 5}",
                    }
                    row |= {"correct": int(chance.random() < 0.2 + difficulty / 2 + arm / 80)}
                    row |= {
                        "quality": round(chance.gauss(50 + arm / 4, 15), 2),
                        "tokens": chance.randint(200, 900),
                    }
                    row |= {"seconds": round(chance.uniform(1, 3), 2), "output": chance.randbytes(150).hex()}
                    print(json.dumps(row), file=file)


def opening(page_path):
    """Seconds for the report to load, for its trial browser to list the cases, and for a case to open."""
    if not (chromium := shutil.which("chromium")):
        return "not opened, as there is no Chromium"
    with sync_playwright() as playwright:
        page, marks = playwright.chromium.launch(executable_path=chromium).new_page(), [time.perf_counter()]
        page.goto(page_path.as_uri())
        marks.append(time.perf_counter())
        for link, then in (("nav a[href='#trials']", "#found"), ("#trials td a", ".arms")):
            page.locator(link).first.click()
            page.wait_for_selector(then)
            marks.append(time.perf_counter())
    loads, lists, shows = (later - earlier for earlier, later in pairwise(marks))
    return f"opens in {loads:.1f} s, lists in {lists:.1f} s, shows a case in {shows:.1f} s"


def tenfold(folder):
    seconds = []
    for trials in (100_000, 1_000_000):
        table, run, out = (folder / f"{trials}{suffix}" for suffix in (".jsonl", "-run", "-out"))
        write_table(table, trials)
        steps = (
            flowassay("import", table, "--format", "table", "--run", run),
            flowassay("report", run, "--out", out),
        )
        seconds.append(steps[0][0] + steps[1][0])
        page = out / "index.html"
        print(
            f"{trials:,} trials of 20 arms: {seconds[-1]:.0f} s, at most {max(step[1] for step in steps):,.0f} MB. "
            f"The page has {page.stat().st_size / 1e6:.1f} MB, {opening(page)}."
        )
    print(f"  ratio {seconds[1] / seconds[0]:.1f} (target: at most 6, under 2,000 MB).")
    return run


def second_load(run):
    first, _ = measured("-c", LEADERBOARD, run)
    [scores] = run.glob("derived/tables-*/scores.parquet")
    ours, bare = (
        min(measured("-c", code, path)[0] for _ in range(3))
        for code, path in ((LEADERBOARD, run), (PANDAS, scores))
    )
    print(
        f"Loading them for a leaderboard: {first:.1f} s, then {ours:.1f} s; pandas, to read and group: {bare:.1f} s."
    )
    print(f"  ratio {ours / bare:.1f} (target: at most 3).")


def shared_prompt(folder, cases=10_000):
    """Two arms, sampled with the prompt as their system message, and imported with it in each row's input."""
    questions = {f"case-{number}": f"What is {number} + 1?" for number in range(cases)}
    lines = (json.dumps({"id": case, "input": text, "expected": "1"}) for case, text in questions.items())
    (folder / "cases.jsonl").write_text("\n".join(lines))
    (folder / "prompt.md").write_text(PROMPT)
    with ScriptedServer() as server:
        server.reply = lambda request: "1"
        study = {
            "kind": "text",
            "cases": "cases.jsonl",
            "prompt": "prompt.md",
            "repeats": 1,
            "concurrency": 32,
        }
        study["arms"] = {name: server.arm(name) for name in "ab"}
        (folder / "study.yaml").write_text(json.dumps(study))
        assert not asyncio.run(
            sample(load_study(folder / "study.yaml"), folder / "sampled", progress=False)
        ).missing
    rows = (
        {"case": case, "arm": arm, "input": f"{PROMPT}\n{text}", "output": "1", "correct": len(case) % 2}
        for case, text in questions.items()
        for arm in "ab"
    )
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flowassay("import", folder / "rows.jsonl", "--format", "table", "--run", folder / "imported")
    for name in ("sampled", "imported"):
        measured("-c", LEADERBOARD, folder / name)
        size = sum(path.stat().st_blocks * 512 for path in (folder / name).rglob("*"))
        print(
            f"{2 * cases:,} {name} trials that share a 4 KB prompt: {size / 1e6:.1f} MB (target: at most 30)."
        )


def main():
    with tempfile.TemporaryDirectory() as folder:
        against_imports(Path(folder))
        second_load(tenfold(Path(folder)))
        shared_prompt(Path(folder))
