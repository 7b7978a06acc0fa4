"""Killing a real command at each of its writes in turn."""

import itertools
import multiprocessing
import os
import shutil
import signal
import sys

from flowassay.cli import main


def _run_and_die(command, folder, left):
    def count(event, arguments):
        nonlocal left
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in ("os.rename", "os.remove", "os.rmdir")) and folder in str(arguments[0]):
            left -= 1
            if left < 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)
    sys.exit(main(command))


def killed_at_each_write(command, start, run):
    """Copy `start` to `run`, and kill the command at a later write, move or removal there each time."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["flowassay.cli", "flowassay.importers.formats", "pytest"])
    for point in itertools.count():
        shutil.rmtree(run, ignore_errors=True)
        shutil.copytree(start, run)
        child = processes.Process(target=_run_and_die, args=(list(map(str, command)), str(run), point))
        child.start()
        child.join()
        if child.exitcode == 0:
            return
        assert child.exitcode == -signal.SIGKILL
        yield
