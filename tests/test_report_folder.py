"""Commands replace only what flowassay wrote, and a killed report leaves nothing behind."""

import json
import shutil
import signal
import subprocess
import sys
import time

import nbformat
import psutil
import pytest

from flowassay.cli import main
from flowassay.report import stages
from flowassay.report.publishing import RECEIPT
from flowassay.report.writing import write_report

# The command, with one short stage in place of the bundled ones.
REPORT = """
import os, pathlib, shutil, sys
from flowassay import cli
from flowassay.report import stages
stages.find_stages = lambda _: [pathlib.Path(stages.LAST).resolve()]
{}
sys.exit(cli.main(["report", "run", "--out", "out", "--force"]))
"""
WAIT = """
import os, pathlib, subprocess, time, flowassay
run = flowassay.load(RUN)
flowassay.Tables(run, OUT).write(scores=run.scores, decision=run.decide().table, warnings=run.decide().table[:0])
if os.environ.get("WAIT"):
    child = subprocess.Popen(["sleep", "60"])
    pathlib.Path("waiting").touch()
    while not pathlib.Path("go").exists(): time.sleep(0.05)
    child.kill()
"""


def workspace(folder):
    (folder / "rows.csv").write_text("case,arm,correct\n1,a,1\n2,a,0\n")
    assert main(["import", str(folder / "rows.csv"), "--format", "table", "--run", str(folder / "run")]) == 0
    parameters = nbformat.v4.new_code_cell("RUN = METRIC = ''\nOUT = ''", metadata={"tags": ["parameters"]})
    nbformat.write(
        nbformat.v4.new_notebook(cells=[parameters, nbformat.v4.new_code_cell(WAIT)]), folder / stages.LAST
    )
    return folder


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder = workspace(tmp_path_factory.mktemp("reported"))
    subprocess.run([sys.executable, "-c", REPORT.format("")], cwd=folder, check=True)
    return folder


@pytest.fixture
def home(reported, tmp_path, monkeypatch):
    """A folder with a run and its report."""
    shutil.copytree(reported, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stages, "find_stages", lambda _: [tmp_path / stages.LAST])
    return tmp_path


@pytest.fixture
def start(home):
    started = []

    def launch(setup="os.environ['WAIT'] = '1'"):
        started.append(subprocess.Popen([sys.executable, "-c", REPORT.format(setup)], stderr=subprocess.PIPE))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.communicate()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def until(condition):
    deadline = time.monotonic() + 90
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    "name",
    [
        *(f"new/{name}" for name in ("index.html", "tables/scores.csv", "executed/mine.ipynb", "tables")),
        *(f"out/{name}" for name in ("index.html", "tables/scores.csv")),
    ],
)
def test_a_users_file_is_refused_before_any_work(home, cli, name):
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    (home / name).write_text("My notes on flowassay")
    before = contents(home)
    said = cli("report", "run", "--out", name.partition("/")[0], "--force", exit=2)
    assert f"{name}: flowassay did not write this" in said and "Running" not in said
    assert contents(home) == before


def test_a_report_of_the_first_release_is_replaced_around_the_users_files(home):
    receipt = json.loads((home / "out" / RECEIPT).read_text())
    del receipt["digests"]
    receipt["files"] += ["tables/old.csv", "../rows.csv"]
    (home / "out" / RECEIPT).write_text(json.dumps(receipt))
    kept = [home / "out" / name for name in ("notes.txt", "tables/mine.csv", ".building-drawings/plan.txt")]
    stale = [home / "out" / name for name in ("tables/old.csv", ".building-abcd_123/tables/scores.csv")]
    for path in kept + stale:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("text")
    assert write_report(home / "run", home / "out", force=True)
    assert all(path.exists() for path in [*kept, home / "rows.csv"]) and not any(
        path.exists() for path in stale
    )
    assert not write_report(home / "run", home / "out")


def test_the_index_replaces_only_its_own_page(home, cli):
    page = home / "index.html"
    cli("index", home)
    ours = page.read_text()
    for text in ("<title>flowassay reports</title><p>By me", ours.replace("<h1>", "<h1>My "), ours + "Notes"):
        page.write_text(text)
        assert "left alone" in cli("index", home, exit=2)
        assert page.read_text() == text
    unsealed = (
        '<title>flowassay reports</title>\n<style></style>\n</head>\n<body>\n<main class="alone flowassay">'
    )
    for text in (unsealed, ours.replace("\n", "\r\n")):
        page.write_text(text)
        cli("index", home)
        assert page.read_text() == ours


@pytest.mark.parametrize("first", [True, False])
def test_a_report_killed_while_it_moves_in_can_be_made_again(home, start, first):
    if first:
        shutil.rmtree(home / "out")
    (home / stages.LAST).write_text((home / stages.LAST).read_text().replace("METRIC", "OTHER = METRIC"))
    die = "move = shutil.move\nshutil.move = lambda a, b: (move(a, b), b.suffix == '.csv' and os.kill(os.getpid(), 9))"
    assert start(die).wait() == -9
    assert write_report(home / "run", home / "out")
    assert not list(home.glob("out/.building-*"))


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("moment", ["starting", "in a cell"])
def test_a_killed_report_leaves_no_kernel_and_no_folder(home, start, sent, moment):
    before, process = contents(home / "out"), start()
    if moment == "in a cell":
        until((home / "waiting").exists)
    children = until(lambda: psutil.Process(process.pid).children(recursive=True))
    process.send_signal(sent)
    assert process.wait(30) == -sent
    until(lambda: all(map(is_gone, children)))
    assert sent == signal.SIGKILL or b"Traceback" not in process.stderr.read()
    assert bool(list(home.glob("out/.building-*"))) == (sent == signal.SIGKILL)
    assert not write_report(home / "run", home / "out")
    assert contents(home / "out") == before


def test_two_reports_at_once_both_finish(home, start):
    slow = start()
    until((home / "waiting").exists)
    assert write_report(home / "run", home / "out", force=True)
    (home / "go").touch()
    assert slow.wait(60) == 0
    assert not write_report(home / "run", home / "out") and not list(home.glob("out/.building-*"))


@pytest.mark.parametrize("name", ["notebooks", "study.yaml"])
def test_init_writes_nothing_if_a_file_is_in_the_way(tmp_path, cli, name):
    (tmp_path / name).write_text("mine")
    assert f"{name}: the file exists" in cli("init", tmp_path, exit=2)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_a_link_to_nowhere_is_not_written_through(tmp_path, cli):
    (tmp_path / "cases.jsonl").symlink_to(tmp_path / "elsewhere")
    assert "the file exists" in cli("agent-suite", "--out", tmp_path / "cases.jsonl", exit=2)
    assert not (tmp_path / "elsewhere").exists()
