"""The worker's side of the protocol. The worker itself only makes copies, so it never holds a workflow's data."""

import gc
import json
import os
import signal
import socket
from collections.abc import Callable
from importlib import import_module
from typing import Any

Message = dict[str, Any]


class Cut(BaseException):
    """The parent has ended the run. No node's handling of errors catches this."""


class Parent:
    def __init__(self, connection: socket.socket) -> None:
        self.connection, self._lines = connection, connection.makefile("rb")
        self.asked: set[str] = set()

    def send(self, message: Message) -> None:
        self.connection.sendall(f"{json.dumps(message, default=str)}\n".encode())

    def receive(self) -> Message:
        return json.loads(self._lines.readline() or os._exit(0))

    def ask(self, call: str, node: str, **details: Any) -> Message:
        self.asked.add(call)
        self.send({"call": call, "id": 0, "node": node, **details})
        reply = self.receive()["reply"]
        if reply is None:
            raise Cut
        return reply


def serve_copies(work: Callable[[Parent], None]) -> None:
    """Fork for each socket that arrives, and do `work` on it in the fork."""
    requests, done = socket.socket(fileno=0), None
    while True:
        print(json.dumps({"done": done}), flush=True)
        line, handles, _, _ = socket.recv_fds(requests, 4096, 1)
        if not line:
            return
        request = json.loads(line)
        if "end" in request:
            os.kill(request["end"], signal.SIGTERM)
            os.waitpid(request["end"], 0)
            continue
        for module in request["copy"] or ():
            import_module(module)
        gc.freeze()  # Or the collector would write to every shared page.
        if not (done := os.fork()):
            try:
                nowhere = os.open(os.devnull, os.O_RDWR)
                for standard in range(3):
                    os.dup2(nowhere, standard)
                work(Parent(socket.socket(fileno=handles[0])))
            finally:
                os._exit(0)
        os.close(handles[0])
