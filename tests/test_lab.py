"""The notebooks as JupyterLab runs them, in a real kernel, and progress in a log."""

import io
import json
import re
import sys
import time

import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from flowassay.work import progress
from stages import NOTEBOOKS

ROWS = [{"case": n, "arm": arm, "correct": int(n < 5 + len(arm))} for n in range(9) for arm in ("a", "bb")]


@pytest.fixture(scope="module")
def run_all(tmp_path_factory):
    """Sends all of a stage's cells without waiting for replies. Gives each cell's status and messages."""
    folder = tmp_path_factory.mktemp("lab")
    manager = KernelManager(
        transport="ipc", ip=str(folder / "k"), kernel_spec_manager=KernelSpecManager(kernel_dirs=[])
    )
    manager.start_kernel(cwd=folder)
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(120)

    def run(stage, where):
        shown = {}
        for cell in json.loads((NOTEBOOKS / f"{stage}.ipynb").read_text())["cells"]:
            if cell["cell_type"] == "code":
                code = re.sub('(?m)^RUN = ".*?"', f"RUN = {str(where)!r}", "".join(cell["source"]))
                shown[client.execute(code)] = []
                time.sleep(0.03)  # A browser takes a moment over each cell.
        statuses = [client.get_shell_msg(timeout=120)["content"]["status"] for _ in shown]
        busy = set(shown)
        while busy:
            message = client.get_iopub_msg(timeout=120)
            request = message["parent_header"].get("msg_id")
            if message["content"].get("execution_state") == "idle":
                busy.discard(request)
            elif message["msg_type"] in ("display_data", "error", "stream"):
                shown[request].append(message["content"])
        return statuses, [each for outputs in shown.values() for each in outputs]

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_wrong_run_stops_run_all_before_the_previous_run_is_drawn_again(run_all, imported, tmp_path):
    run = imported("run", ROWS)
    statuses, shown = run_all("02_scoring", run.folder)
    assert set(statuses) == {"ok"} and "image/svg+xml" in str(shown)
    statuses, [error] = run_all("02_scoring", tmp_path / "mistyped")
    assert statuses[:2] == ["ok", "error"] and set(statuses[2:]) == {"aborted"}
    assert len(error["traceback"]) == 1 and "mistyped" in error["traceback"][0]
    assert set(run_all("02_scoring", run.folder)[0]) == {"ok"}


def test_a_stage_with_nothing_to_do_says_so_and_nothing_else(run_all, imported):
    run = imported("run", ROWS)
    for _ in range(2):  # The second time is the quick one.
        statuses, [said] = run_all("06_few_shot_ablation", run.folder)
        assert "This stage needs two arms" in said["data"]["text/html"]
        assert set(statuses[2:]) == {"aborted"}


def test_a_bar_gives_a_log_a_few_lines(monkeypatch):
    stream, clock = io.StringIO(), [0.0]
    monkeypatch.setattr(sys, "stderr", stream)
    for name in ("tqdm.std.time", "flowassay.work.progress.monotonic"):
        monkeypatch.setattr(name, lambda: clock[0])
    with progress.progress_bar("Tickets", "records", 3600) as bar:
        for _ in range(3600):
            clock[0] += 1
            bar.update()
    lines = stream.getvalue().split("\n")
    assert lines[0] == "Tickets: 10 of 3,600 records in 10 s." and len(lines) == 12
    assert "\r" not in stream.getvalue()


def test_sampling_writes_no_bar_to_a_log(server, write_study, cli, tmp_path):
    printed = cli("run", write_study(arms={"a": server.arm()}), "--run", tmp_path / "run")
    assert "\r" not in printed and "%|" not in printed
