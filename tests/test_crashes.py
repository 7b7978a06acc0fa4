"""Real processes that are killed, interrupted or run out of disk at seeded moments."""

import errno
import json
import random
import resource
import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jupyter_client.manager import start_new_kernel

from flowassay.records import RaterScore
from flowassay.storage import store
from folders import files_in

CASES, CONCURRENCY, PATIENCE = 40, 4, 120


@pytest.fixture
def study(server, write_study):
    """Each trial takes two calls, and each reply is unlike any other."""
    server.reply = answer
    return write_study(CASES, arms={"a": server.arm(repairs=1)}, repeats=1, concurrency=CONCURRENCY)


def answer(request):
    return f"no workflow at {request['at']}".ljust(600, ".")


def start(study, folder, **options):
    command = [sys.executable, "-m", "flowassay", "run", study, "--run", folder]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def after_requests(server, count, then, delay):
    """Requests go on being answered while the blow is on its way, so it may land anywhere."""
    target, once, struck = len(server.requests) + count, threading.Lock(), threading.Event()

    def reply(request):
        if len(server.requests) >= target and once.acquire(blocking=False):
            threading.Timer(delay, lambda: (then(), struck.set())).start()
        if len(server.requests) >= target + 2 * CONCURRENCY:
            struck.wait(PATIENCE)
        return answer(request)

    server.reply = reply


def finish(server, study, cli, folder, blows):
    """The run opens, keeps what it had, and repeats no more calls than were in flight."""
    kept = store.open_run(folder).trials
    assert 0 < len(kept) < CASES
    server.reply = answer
    cli("run", study, "--run", folder)
    stored = [json.loads(line) for line in (folder / "trials.jsonl").read_text().splitlines()]
    assert Counter(trial["case"] for trial in stored) == {f"c{number}": 1 for number in range(CASES)}
    assert all(trial in store.open_run(folder).trials for trial in kept)
    assert len({step["reply"] for trial in stored for step in trial["steps"]}) == 2 * CASES
    assert len(server.requests) <= 2 * CASES + blows * CONCURRENCY


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT], ids=lambda each: each.name)
def test_a_signal_loses_no_finished_trial(server, study, cli, tmp_path, blow):
    chance, kept = random.Random(blow.name), []
    for _ in range(2):
        # A shell's background job inherits an ignored Ctrl-C.
        process = start(
            study, tmp_path / "run", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        )
        after_requests(
            server, chance.randint(12, 20), lambda p=process: p.send_signal(blow), chance.random() / 30
        )
        printed = process.communicate(timeout=PATIENCE)[0]
        assert process.returncode == (130 if blow == signal.SIGINT else -blow)
        assert "Traceback" not in printed and "Unclosed" not in printed
        earlier, kept = kept, store.open_run(tmp_path / "run").trials
        assert all(trial in kept for trial in earlier)
    finish(server, study, cli, tmp_path / "run", blows=2)


def test_a_kernels_interrupt_stops_the_requests_and_frees_the_run(server, study, cli, tmp_path):
    kernel, client = start_new_kernel(startup_timeout=PATIENCE)
    try:
        after_requests(server, random.Random(1).randint(12, 30), kernel.interrupt_kernel, 0.01)
        code = f"await flowassay.sample(flowassay.load_study({str(study)!r}), {str(tmp_path / 'run')!r})"
        ended = client.execute_interactive(f"import flowassay\n{code}", timeout=PATIENCE, output_hook=len)
        assert ended["content"]["status"] == "error"
        # The kernel lives on, and would go on asking if any worker were left.
        client.execute_interactive(
            "import asyncio; await asyncio.sleep(0.3)", timeout=PATIENCE, output_hook=len
        )
        finish(server, study, cli, tmp_path / "run", blows=1)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def limit_files(size):
    """The system itself then cuts a write short and fails the next, as on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_disk_too_full_to_start_leaves_the_run_as_it_was(server, write_study, cli, tmp_path):
    cli("run", write_study(1, arms={"a": server.arm()}), "--run", tmp_path / "run")
    before = {path: path.read_bytes() for path in files_in(tmp_path / "run")}
    process = start(write_study(2, arms={"a": server.arm()}), tmp_path / "run", preexec_fn=limit_files(500))
    assert "study.json: File too large" in process.communicate(timeout=PATIENCE)[0]
    assert {path: path.read_bytes() for path in files_in(tmp_path / "run")} == before
    assert len(server.requests) == 3


def test_a_full_disk_stops_the_run_with_one_line(server, study, cli, tmp_path):
    size = random.Random(2).randint(70_000, 120_000)
    process = start(study, tmp_path / "run", preexec_fn=limit_files(size))
    printed = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 2 and "Traceback" not in printed
    assert "trials.jsonl: File too large. Finished trials are kept" in printed
    finish(server, study, cli, tmp_path / "run", blows=1)


def test_a_second_writer_is_refused_while_the_first_works(server, study, cli, tmp_path):
    asked, go_on = threading.Event(), threading.Event()
    server.reply = lambda request: (asked.set(), go_on.wait(PATIENCE)) and answer(request)
    first = start(study, tmp_path / "run")
    try:
        assert asked.wait(PATIENCE)
        assert "another process is writing" in cli("run", study, "--run", tmp_path / "run", exit=2)
        assert store.open_run(tmp_path / "run").trials == []
    finally:
        go_on.set()
        first.communicate(timeout=PATIENCE)
    assert (first.returncode, len(server.requests)) == (0, 2 * CASES)


def scores(*cases):
    return [RaterScore(case, "a", 1, "m", 1) for case in cases]


@given(st.integers(0, 200))
def test_a_file_cut_anywhere_opens_and_takes_more(tmp_path_factory, length):
    path = tmp_path_factory.mktemp("cut") / "lines.jsonl"
    with store.appending(path) as append:
        append(scores("一", "二", "三"))
    cut = path.read_bytes()[:length]
    path.write_bytes(cut)
    whole = scores("一", "二", "三")[: cut.count(b"}")]
    assert list(store.read_lines(path, RaterScore)) == whole
    with store.appending(path, in_background=True) as append:
        append(scores("四"))
    assert list(store.read_lines(path, RaterScore)) == whole + scores("四")


def test_a_failed_write_leaves_no_trace(tmp_path):
    def until_full():
        yield from scores("lost")
        raise OSError(errno.ENOSPC, "No space left on device")

    with store.appending(tmp_path / "lines.jsonl") as append:
        append(scores("before"))
        with pytest.raises(OSError, match=r"lines\.jsonl"):
            append(until_full())
        append(scores("after"))
    assert list(store.read_lines(tmp_path / "lines.jsonl", RaterScore)) == scores("before", "after")
