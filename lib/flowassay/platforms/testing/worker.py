"""An engine's own process, kept in a jail. It is spoken to in lines of JSON, and replaced if it hangs or dies."""

import atexit
import json
import os
import re
import selectors
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from flowassay.inputs.jsontext import well_formed
from flowassay.platforms.testing.engine import NoEngine

Message = dict[str, Any]

MEMORY = 3 << 30
_START_SECONDS = 180
_LONGEST_LINE = 64 << 20
_WHERE_IT_WORKS = (
    "It needs Linux with user namespaces. Ubuntu allows them after "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, and Docker with "
    "`--security-opt seccomp=unconfined --security-opt apparmor=unconfined`."
)


class Hung(Exception):
    """The worker did not finish in time, and was ended."""


class Crashed(Exception):
    """The worker died, or said something that is not in its protocol."""


class Worker:
    """Starts `command` when it is first needed. It sees only `mounts`, read-only, and `environment`.

    The worker prints {"done": null} once it is ready. To a request it replies with {"done": result}. Before that
    it may print {"call": name, ...}, and is sent {"reply": value, "id": ...} for each call that has an `id`.
    """

    def __init__(
        self, command: Sequence[str], mounts: Mapping[str, Path], environment: Mapping[str, str]
    ) -> None:
        self.command, self.mounts, self.environment = command, dict(mounts), environment
        self._process: subprocess.Popen[bytes] | None = None
        self._owner = os.getpid()
        self._unread = bytearray()
        self.lock = threading.RLock()
        atexit.register(self.stop)

    def request(self, message: Message, answer: Callable[[Message], Any], seconds: float) -> Any:
        """Send a message, `answer` the calls that follow, and give the result. Any exception ends the worker."""
        with self.lock:
            try:
                if self._process is None or self._owner != os.getpid() or self._process.poll() is not None:
                    self._start()
                deadline = time.monotonic() + seconds
                self._send(message, deadline)
                while "done" not in (call := self._receive(deadline)):
                    began = time.monotonic()
                    reply = answer(call)
                    deadline += time.monotonic() - began  # Waiting for a model is not the workflow's time.
                    if "id" in call:
                        self._send({"id": call["id"], "reply": reply}, deadline)
                return call["done"]
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        if self._process and self._owner == os.getpid():
            with self._process, self._complaints:
                self._process.kill()
        self._process = None

    def _start(self) -> None:
        self.stop()
        if sys.platform != "linux":
            raise NoEngine(f"A workflow cannot be isolated on this system, so none is run. {_WHERE_IT_WORKS}")
        plan = json.dumps({"command": self.command, "mounts": self.mounts, "memory": MEMORY}, default=str)
        jail = [sys.executable, "-I", "-S", str(Path(__file__).with_name("jail.py")), plan]
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115
        self._owner, self._unread = os.getpid(), bytearray()
        self._process = subprocess.Popen(
            jail,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._complaints,
            env=self.environment,
            start_new_session=True,
        )
        try:
            first = self._receive(time.monotonic() + _START_SECONDS)
        except (Hung, Crashed) as problem:
            raise NoEngine(f"The engine did not start: {problem}. Install it again.") from None
        if "refused" in first:
            why = f"A workflow cannot be isolated on this machine ({first['refused']}), so none is run."
            raise NoEngine(f"{why} {_WHERE_IT_WORKS}")

    def _wait(self, pipe: Any, event: int, deadline: float) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(pipe, event)
            if time.monotonic() > deadline or not selector.select(deadline - time.monotonic()):
                raise Hung("it took too long")

    def _send(self, message: Message, deadline: float) -> None:
        assert self._process and self._process.stdin
        pipe, unsent = (
            self._process.stdin.fileno(),
            memoryview(f"{json.dumps(message, default=str)}\n".encode()),
        )
        os.set_blocking(pipe, False)
        while unsent:
            self._wait(pipe, selectors.EVENT_WRITE, deadline)
            try:
                unsent = unsent[os.write(pipe, unsent) :]
            except BrokenPipeError:
                raise Crashed(self._last_words()) from None

    def _receive(self, deadline: float) -> Message:
        assert self._process and self._process.stdout
        while (end := self._unread.find(b"\n")) < 0:
            self._wait(self._process.stdout, selectors.EVENT_READ, deadline)
            chunk = self._process.stdout.read(1 << 20)
            if not chunk:
                raise Crashed(self._last_words())
            if len(self._unread) > _LONGEST_LINE:
                raise Crashed(f"it gave more than {_LONGEST_LINE >> 20} MB of data")
            self._unread += chunk
        line = self._unread[:end]
        del self._unread[: end + 1]
        try:
            message = json.loads(line)
            if re.search(rb"\\ud[89a-f]", line):  # JavaScript can cut a character in half.
                message = json.loads(well_formed(json.dumps(message, ensure_ascii=False)))
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            raise Crashed("its reply cannot be read")
        return message

    def _last_words(self) -> str:
        self._complaints.seek(max(0, self._complaints.seek(0, os.SEEK_END) - 20_000))
        lines = self._complaints.read().decode(errors="replace").splitlines()
        return next((line.strip()[:300] for line in lines if re.search(r"(?i)error[: ]", line)), "it ended")


def shared_libraries(programs: Iterable[Path]) -> dict[str, Path]:
    """Give the mounts that these programs need in a jail: the loader in its place, and the rest in /libraries."""
    try:
        listed = subprocess.run(["ldd", *map(str, programs)], capture_output=True, text=True).stdout
    except OSError:
        raise NoEngine(f"There is no ldd on this machine. {_WHERE_IT_WORKS}") from None
    mounts: dict[str, Path] = {}
    for name, path in re.findall(r"(?m)^\s+(?:(\S+) => )?(/.*) \(0x", listed):
        mounts.setdefault(str(Path("/libraries", name or path)), Path(path))
    return mounts
