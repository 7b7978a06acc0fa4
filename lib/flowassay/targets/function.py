"""The user's Python function as a target."""

import asyncio
import inspect
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from flowassay.endings import CRASHED
from flowassay.errors import InputError
from flowassay.inputs import usercode
from flowassay.records import Arm, FilePart, Step
from flowassay.targets.calls.failures import RequestError
from flowassay.targets.calls.outages import failure_behind
from flowassay.targets.systems import System, chat_of, input_of, prompt_of
from flowassay.targets.target import Request
from flowassay.targets.toolcalls import in_a_thread

_ON_REQUEST = ("messages", "prompt", "files")


def read_function(reference: Any, folder: Path, where: str) -> str:
    """Load the function, and check that it can be called with a text."""
    handle = usercode.load_function(str(reference), folder, where)
    function = usercode.function(handle)
    try:
        inspect.signature(function).bind("", **dict.fromkeys(_wanted_by(function)))
    except TypeError as error:
        raise InputError(
            f"{where}: it is called with the input's text, and with {', '.join(_ON_REQUEST)} if it has such "
            f"parameters, but {error}. A function that is handed tools is an agent."
        ) from None
    return handle


def _wanted_by(function: Callable[..., Any]) -> list[str]:
    return [name for name in list(inspect.signature(function).parameters)[1:] if name in _ON_REQUEST]


class FunctionEndpoint(System):
    """Calls a function with the input's text. An async one runs on the event loop, and a plain one in a thread."""

    def __init__(self, arm: Arm) -> None:
        handle = arm.target["function"]
        super().__init__(handle.partition("@")[0], [handle, arm.revision])
        self._function = usercode.function(handle)
        self._wanted = _wanted_by(self._function)

    @property
    def reads_prompt(self) -> bool:
        return "prompt" in self._wanted

    def objection_to(self, file: FilePart) -> str | None:
        return None if "files" in self._wanted else "its function has no parameter named files"

    async def send(self, request: Request, timeout: float, leaving: Callable[[], None]) -> Step:
        with ExitStack() as stack:
            readers: dict[str, Callable[[], Any]] = {
                "messages": partial(chat_of, request),
                "prompt": partial(prompt_of, request),
                "files": partial(self._written_out, request.files, stack),
            }
            call = partial(
                self._function, input_of(request), **{name: readers[name]() for name in self._wanted}
            )
            leaving()
            started = time.perf_counter()
            given = await self._result_of(call)
        self.redactor.look_around()
        if isinstance(given, BaseException):
            raise _failure(given)
        given = given.decode(errors="replace") if isinstance(given, bytes) else given
        return self.step_of(request, given, time.perf_counter() - started)

    async def _result_of(self, call: Callable[[], Any]) -> Any:
        """Give what the call returns or raises."""
        try:
            if inspect.iscoroutinefunction(self._function):
                given = await call()
            else:
                given = await asyncio.wrap_future(in_a_thread(call))
            # A streamed answer is its pieces together.
            if inspect.isasyncgen(given):
                return "".join([str(piece) async for piece in given])
            if inspect.isgenerator(given):
                return await asyncio.wrap_future(in_a_thread("".join, given))
            return given
        except (Exception, SystemExit) as error:
            return error

    def _written_out(self, files: list[FilePart], stack: ExitStack) -> list[Path]:
        """Copy the files under their own names, so that the function cannot change the run's."""
        paths = [Path(stack.enter_context(TemporaryDirectory()), Path(file.name).name) for file in files]
        for path, file in zip(paths, files, strict=True):
            path.write_bytes(self.content_of(file.digest))
        return paths


def _failure(raised: BaseException) -> RequestError:
    """Tell a provider's error and a fault in the set-up from the function's own bug.

    An exception's text may hold a key, so only its type and its place are kept.
    """
    if failure := failure_behind(raised):
        return failure
    frames = traceback.extract_tb(raised.__traceback__)
    if isinstance(raised, ImportError):
        return RequestError(
            "SetupError", f"the function cannot import {raised.name or 'a module'}", "permanent"
        )
    if isinstance(raised, KeyError) and frames and frames[-1].filename == "<frozen os>":
        return RequestError("SetupError", f"the environment variable {raised} is not set", "permanent")
    own = [
        frame for frame in frames if "-packages" not in frame.filename and "<" not in frame.filename
    ] or frames
    place = f" in {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
    return RequestError(CRASHED, f"the function raised {type(raised).__name__}{place}", "content")
