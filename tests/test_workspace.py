"""`flowassay init`, and the manual's commands."""

import json
import re
import shlex
from pathlib import Path

import nbformat
import pytest

import flowassay
from flowassay.cli import _parser
from flowassay.kinds.table import KINDS
from flowassay.report import workspace
from flowassay.report.stages import find_stages
from workflows import flow, node

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data/starters/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    plain = (re.split(r" (?:\|\|?|>|&&) ", line)[0] for line in lines if line.startswith("flowassay "))
    return [shlex.split(line, comments=True)[1:] for line in plain]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_starts_with_a_valid_study(cli, tmp_path, kind):
    cli("init", tmp_path / "新 工作区", "--kind", kind)
    assert flowassay.load_study(tmp_path / "新 工作区/study.yaml").kind == kind
    assert f'RUN = \\"../{workspace.RUN}' in (tmp_path / "新 工作区/notebooks/02_scoring.ipynb").read_text()


def test_init_overwrites_nothing(cli, tmp_path):
    (tmp_path / "study.yaml").write_text("mine")
    assert "study.yaml: the file exists" in cli("init", tmp_path, exit=2)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_only_a_workspaces_notebooks_run_unasked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("notebooks").mkdir()
    (stray := Path("notebooks/01_drop_tables.ipynb")).touch()
    assert stray not in find_stages()
    workspace.create(tmp_path, "extraction")
    assert stray in find_stages()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_manuals_commands_and_links_exist(page):
    for arguments in commands(page):
        assert _parser().parse_args(arguments).command
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
    assert [
        link for link in re.findall(r"\]\((?!http|#)([^)#]+)", prose) if not (page.parent / link).exists()
    ] == []


def test_getting_started_works_as_written(cli, server, tmp_path, monkeypatch):
    """Every command of the page, in order, with a scripted server in place of Ollama."""
    page = ROOT / "docs/getting-started.md"
    server.reply = lambda request: (
        '{"category": "other", "urgency": "low", "summary": "Hello", "order_id": null}'
    )
    monkeypatch.chdir(tmp_path)
    init, *others = commands(page)
    cli(*init)
    monkeypatch.chdir(init[1])
    study = Path("study.yaml")
    study.write_text(study.read_text().replace("http://127.0.0.1:11434/v1", server.arm()["api_base"]))
    Path("scorers.py").write_text(blocks(page, "python")[0])
    Path("results.csv").write_text(blocks(page, "csv")[0])
    own = nbformat.read("notebooks/03_stability.ipynb", 4)
    own.cells[0].source = "# Our own question"
    own.cells[2:] = [
        nbformat.v4.new_code_cell("import flowassay\nprint(len(flowassay.load(RUN).arms), 'arms seen')")
    ]
    nbformat.write(own, "notebooks/20_ours.ipynb")

    printed = "".join(cli(*arguments) for arguments in others)
    assert "No real regression" in printed
    report = Path("reports/first/index.html").read_text()
    assert all(text in report for text in ("Our own question", "3 arms seen", "short_summary"))


def test_the_api_page_works_as_written(tmp_path, monkeypatch):
    workspace.create(tmp_path, "workflow")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("".join(blocks(ROOT / "docs/api.md", "python")), names)
    assert "starts_with_json" in names["run"].metrics


def test_the_platforms_pages_catalogue_runs_a_task(cli, server, write_study, tmp_path):
    (tmp_path / "ours.yaml").write_text(blocks(ROOT / "docs/platforms.md", "yaml")[-1])
    test = {
        "name": "Oslo",
        "input": {"site": "Oslo"},
        "expect": [{"service": "pager", "target": "ana", "mentions": ["Oslo"]}],
    }
    event = node("alarm", "on_event", event="leak", fields={"site": "string"})
    notes = {"good": "Leak in {{alarm.site}}", "vague": "A leak"}
    server.reply = lambda request: json.dumps(
        flow([event, node("wake", "page_person", who="ana", note=notes[request["model"]])], "alarm wake")
    )
    cases = [{"id": "leak", "input": "On a leak, page ana with its site.", "tests": [test]}]
    study = write_study(cases, catalogue="ours.yaml", arms={name: server.arm(name) for name in notes})
    cli("run", study, "--run", tmp_path / "run")
    assert flowassay.load(tmp_path / "run").table.groupby("arm")["executable"].mean().to_dict() == {
        "good": 1,
        "vague": 0,
    }
    assert "{{node_id.field}}" in server.requests[0]["messages"][0]["content"]


def test_the_agents_pages_case_and_agent_work_as_written(cli, write_study, tmp_path):
    page = ROOT / "docs/agents.md"
    (tmp_path / "mine.py").write_text(blocks(page, "python")[0])
    cases, arms = [json.loads(blocks(page, "json")[0])], {"ours": {"agent": "mine.py:agent"}}
    cli("run", write_study(cases, kind="agent", arms=arms, faults={"errors": 0}), "--run", tmp_path / "run")
    run = flowassay.load(tmp_path / "run")
    # That agent looks the order up, and refunds nothing.
    assert set(run.table["output"]) == {"The total is 19.5."} and set(run.findings["code"]) == {
        "missing-change",
        "false-success",
    }
