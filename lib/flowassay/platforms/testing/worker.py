"""An engine's own process, kept in a jail. It is spoken to in lines of JSON, and replaced if it hangs or dies."""

import atexit
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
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


class _Process(ABC):
    """A process that starts when it is first needed.

    To a request it replies with {"done": result}. Before that it may print {"call": name, ...}, and is sent
    {"reply": value, "id": ...} for each call that has an `id`.
    """

    _input: socket.socket
    _output: socket.socket

    def __init__(self) -> None:
        self._owner = os.getpid()
        self._unread = bytearray()
        self.lock = threading.RLock()

    def request(
        self, message: Message, answer: Callable[[Message], Any], seconds: float, handles: Sequence[int] = ()
    ) -> Any:
        """Send a message, `answer` the calls that follow, and give the result. Any exception ends the process."""
        with self.lock:
            try:
                if self._owner != os.getpid() or not self._is_running():
                    self.stop()
                    self._owner, self._unread = os.getpid(), bytearray()
                    self._start()
                deadline = time.monotonic() + seconds
                self._send(message, deadline, handles)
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

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _is_running(self) -> bool: ...

    def _last_words(self) -> str:
        return "it ended"

    def _until(self, deadline: float, end: socket.socket, step: Callable[[], Any]) -> Any:
        if (seconds := deadline - time.monotonic()) <= 0:
            raise Hung("it took too long")
        end.settimeout(seconds)
        try:
            return step()
        except TimeoutError:
            raise Hung("it took too long") from None
        except ConnectionError:
            raise Crashed(self._last_words()) from None

    def _send(self, message: Message, deadline: float, handles: Sequence[int] = ()) -> None:
        line, end = f"{json.dumps(message, default=str)}\n".encode(), self._input
        self._until(
            deadline, end, lambda: socket.send_fds(end, [line], handles) if handles else end.sendall(line)
        )

    def _receive(self, deadline: float) -> Message:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            chunk = self._until(deadline, self._output, lambda: self._output.recv(1 << 16))
            if not chunk:
                raise Crashed(self._last_words())
            if searched > _LONGEST_LINE:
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


class Worker(_Process):
    """Runs `command` in a jail. It sees only `mounts`, read-only, and `environment`.

    It prints {"done": null} once it is ready. With `scratch` it has a small folder in memory to write to.
    """

    def __init__(
        self,
        command: Sequence[str],
        mounts: Mapping[str, Path],
        environment: Mapping[str, str],
        scratch: bool = True,
    ) -> None:
        super().__init__()
        self.command, self.mounts, self.environment, self.scratch = (
            command,
            dict(mounts),
            environment,
            scratch,
        )
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self.stop)

    def stop(self) -> None:
        if self._process and self._owner == os.getpid():
            with self._process, self._complaints, self._input, self._output:
                self._process.kill()
        self._process = None

    def _is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def _start(self) -> None:
        if sys.platform != "linux":
            raise NoEngine(f"A workflow cannot be isolated on this system, so none is run. {_WHERE_IT_WORKS}")
        plan = {"command": self.command, "mounts": self.mounts, "memory": MEMORY, "scratch": self.scratch}
        jail = [sys.executable, "-I", "-S", str(Path(__file__).with_name("jail.py"))]
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115
        (self._input, its_input), (self._output, its_output) = socket.socketpair(), socket.socketpair()
        with its_input, its_output:
            self._process = subprocess.Popen(
                [*jail, json.dumps(plan, default=str)],
                stdin=its_input.fileno(),
                stdout=its_output.fileno(),
                stderr=self._complaints,
                env=self.environment,
                start_new_session=True,
            )
        try:
            first = self._receive(time.monotonic() + _START_SECONDS)
        except (Hung, Crashed) as problem:
            raise NoEngine(f"The engine did not start: {problem}. Install it again.") from None
        _refuse_unless_isolated(first)

    def _last_words(self) -> str:
        self._complaints.seek(max(0, self._complaints.seek(0, os.SEEK_END) - 20_000))
        lines = self._complaints.read().decode(errors="replace").splitlines()
        return next((line.strip()[:300] for line in lines if re.search(r"(?i)error[: ]", line)), "it ended")


class Copy(_Process):
    """A fork of a worker, in the same jail. It starts at once, and shares the worker's memory until it writes.

    The worker is sent {"copy": `needs`} with a socket, and gives the id of a process that serves that socket
    as a worker would. {"end": id} ends that process.
    """

    def __init__(self, original: Worker, needs: Any = None) -> None:
        super().__init__()
        self.original, self.needs = original, needs
        self._id: int | None = None

    def stop(self) -> None:
        if self._id is not None and self._owner == os.getpid():
            with self._input, self.original.lock, suppress(Hung, Crashed):
                if self._is_running():
                    self.original.request({"end": self._id}, print, _START_SECONDS)
        self._id = None

    def _is_running(self) -> bool:
        return self._id is not None and self.original._process is self._forked and self.original._is_running()

    def _start(self) -> None:
        self._input, its_end = socket.socketpair()
        self._output = self._input
        with its_end, self.original.lock:
            self._id = self.original.request({"copy": self.needs}, print, _START_SECONDS, [its_end.fileno()])
            self._forked = self.original._process
        _refuse_unless_isolated(self._receive(time.monotonic() + _START_SECONDS))


def _refuse_unless_isolated(first: Message) -> None:
    if "refused" in first:
        why = f"A workflow cannot be isolated on this machine ({first['refused']}), so none is run."
        raise NoEngine(f"{why} {_WHERE_IT_WORKS}")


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
