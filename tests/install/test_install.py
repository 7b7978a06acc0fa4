"""Installed outside the checkout, from a wheel and from a git URL: init, run, report."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run(*command, cwd=ROOT):
    bare = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "VIRTUAL_ENV"))
    }
    done = subprocess.run(command, cwd=cwd, env=bare, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("source", "kind"), [("wheel", "workflow"), ("git", "extraction")])
def test_from_init_to_report(source, kind, server, tmp_path):
    home = tmp_path / "我的 研究"
    if source == "wheel":
        run(UV, "build", "--quiet", "--out-dir", tmp_path / "dist")
        [package] = (tmp_path / "dist").glob("*.whl")
    else:
        package = f"git+{ROOT.as_uri()}"
    run(UV, "venv", "--quiet", "--python", sys.executable, home / "env")
    run(
        UV,
        "pip",
        "install",
        "--quiet",
        "--python",
        home / "env",
        "--constraint",
        "requirements.lock",
        package,
    )

    flowassay, workspace = home / "env/bin/flowassay", home / "工作 区"
    run(flowassay, "init", workspace, "--kind", kind, cwd=home)
    study = workspace / "study.yaml"
    study.write_text(study.read_text().replace("http://127.0.0.1:11434/v1", server.arm()["api_base"]))
    run(flowassay, "run", "study.yaml", "--run", "data/runs/first", cwd=workspace)
    run(flowassay, "report", "data/runs/first", "--out", "reports/first", cwd=workspace)

    trials = (workspace / "reports/first/tables/trials.csv").read_text().splitlines()[1:]
    assert len(trials) == sum(len(request["messages"]) == 2 for request in server.requests) > 0
    assert "no arm leads" in (workspace / "reports/first/index.html").read_text()
    assert (workspace / "data/recorded/workflow/trials.jsonl.gz").is_file()
