"""Runs one script of a workflow in each copy, which has namespaces of its own and is then thrown away.

The walls are the kernel's. The hooks here only notice that a script wants what a test cannot give it.
"""

import builtins
import ctypes
import json
import os
import random
import resource
import signal
import sys
import time
import traceback
import uuid  # noqa: F401 (Scripts often import it, and it is slow to load.)
import warnings
from base64 import b64decode
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import quickjs
import time_machine

from .serving import Message, Parent, serve_copies

Lacks = Callable[[str], NoReturn]
Loaded = Callable[[Message], str]

# From Linux's sched.h and capability.h.
_NEW_USER, _NEW_IPC, _NEW_PROCESSES, _CAPABILITY_VERSION = 0x10000000, 0x8000000, 0x20000000, 0x20080522
_LIBC = ctypes.CDLL(None, use_errno=True)
_PRELUDE = Path(__file__).with_name("prelude.js").read_text()
_FILE = "<script>"
_WANTS = {
    "the network": ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"),
    "another process": ("subprocess.Popen", "os.system", "os.fork", "os.posix_spawn", "os.exec"),
    "a thread": ("_thread.start_new_thread", "_thread.start_joinable_thread"),
}
_WANTED_BY = {event: what for what, events in _WANTS.items() for event in events}
_FILE_EVENTS = ("open", "os.listdir", "os.scandir", "os.mkdir")
_OWN_FILES = ("/python", "/packages", "/engine", "/dev", "<")


def _checked(result: int) -> None:
    if result:
        raise OSError(f"a script's namespaces failed: {os.strerror(ctypes.get_errno())}")


def _isolate(parent: Parent) -> None:
    """Go on in a process that can name no other, start no other, and leave nothing behind."""
    _checked(_LIBC.unshare(_NEW_USER | _NEW_IPC | _NEW_PROCESSES))
    endings = {signal.SIGTERM, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, endings)
    if script := os.fork():
        os.close(parent.connection.detach())
        signal.sigwait(endings)
        os.kill(script, signal.SIGKILL)
        os.waitpid(script, 0)
        os._exit(0)
    os.setsid()
    # Once the first process of a namespace has ended, the kernel lets no other start there.
    _checked(_LIBC.unshare(_NEW_PROCESSES))
    os.waitpid(os.fork() or os._exit(0), 0)
    _checked(_LIBC.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()))


def _fix_time_and_chance(job: Message) -> None:
    clock = time_machine.travel(job["now"], tick=False).start()
    now, readings, asctime = time.time, count(), time.asctime

    def read() -> float:
        if next(readings) > 1000:  # The script is waiting for the time to pass.
            clock.shift(0.001)
        return now()

    stopped = {"time": read, "sleep": clock.shift, "ctime": lambda at=None: asctime(time.localtime(at))}
    vars(time).update(stopped, asctime=lambda parts=None: asctime(parts or time.localtime()))
    random.seed(job["seed"])
    os.urandom = random._urandom = random.Random(job["seed"]).randbytes  # type: ignore[attr-defined]


def _python(job: Message, lacks: Lacks) -> Loaded:
    def importing(name: str, *others: Any, **named: Any) -> Any:
        try:
            return builtins.__import__(name, *others, **named)
        except ModuleNotFoundError as error:
            lacks(f"the package {error.name}")

    def watch(event: str, details: tuple[Any, ...]) -> None:
        if event in _WANTED_BY:
            lacks(_WANTED_BY[event])
        is_path = event in _FILE_EVENTS and not isinstance(details[0], int)
        if is_path and not str(details[0]).startswith(_OWN_FILES):
            lacks("the server's files")

    scope: dict[str, Any] = {
        "__name__": "__main__",
        "__file__": _FILE,
        "__builtins__": vars(builtins) | {"__import__": importing},
    }
    program = compile(job["code"], _FILE, "exec")
    sys.addaudithook(watch)
    exec(program, scope)
    scope |= {"json": json, "b64decode": b64decode}  # Dify's runner imports these after the script.
    main = eval("main", scope)
    return lambda inputs: json.dumps(main(**inputs))


def _javascript(job: Message, lacks: Lacks) -> Loaded:
    context = quickjs.Context()
    context.add_callable("__lacks", lacks)
    context.eval(f"(() => {{ {_PRELUDE}; prepare({job['now'] * 1000}, {job['seed']}) }})()")
    call = context.eval(f"{job['code']}\n;main;(text) => String(JSON.stringify(main(JSON.parse(text))))")
    return lambda inputs: call(json.dumps(inputs))


def _jinja(job: Message, lacks: Lacks) -> Loaded:
    return jinja2.Template(job["code"]).render


def _described(error: BaseException) -> str:
    if isinstance(error, quickjs.JSException):
        return str(error).partition("\n")[0]
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename in (_FILE, "<template>")]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")


def _run_one(parent: Parent) -> None:
    def finish(**result: Any) -> NoReturn:
        parent.send({"done": result})
        os._exit(0)

    try:
        _isolate(parent)
    except OSError as error:
        return parent.send({"refused": str(error)})
    parent.send({"done": None})
    if not (job := parent.receive()):
        finish()
    resource.setrlimit(resource.RLIMIT_AS, (job["memory"], job["memory"]))
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))  # Or a file in memory would get round that limit.
    _fix_time_and_chance(job)
    loaded = None
    load = {"python3": _python, "javascript": _javascript, "jinja2": _jinja}[job["language"]]
    try:
        loaded = load(job, lambda what: finish(lacks=what))
        finish(text=loaded(job["inputs"]))
    except BaseException as error:
        if isinstance(error, MemoryError) or "InternalError: out of memory" in str(error):
            finish(lacks=f"more than {job['memory'] >> 20} MB of memory")
        finish(error=_described(error), unloadable=loaded is None)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    jinja2.Template("{{ warm }}").render()
    serve_copies(_run_one)
