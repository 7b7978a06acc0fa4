"""An OpenAI-style server on loopback whose replies a test scripts, and which keeps every request."""

import json
import socket
import struct
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A body of bytes is sent as it is. With `reset_after`, the connection is reset after so many of them."""

    body: dict | bytes
    status: int = 200
    headers: dict = field(default_factory=dict)
    drip: float = 0
    reset_after: int | None = None


RESET = Raw({}, reset_after=0)


def completion(content, finish_reason="stop", usage=(11, 7), **message):
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": content, **message},
    }
    body = {"id": "x", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
    if usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    return Raw(body)


def failure(status, message="no", **headers):
    return Raw(
        {"error": {"message": message}},
        status,
        {name.replace("_", "-"): str(v) for name, v in headers.items()},
    )


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        with server.lock:
            arrival = {"key": self.headers["authorization"], "at": time.monotonic(), "path": self.path}
            server.requests.append(request | arrival)
            server.headers.append(dict(self.headers))
            request = server.requests[-1]
        reply = server.reply(request)
        reply = reply if isinstance(reply, Raw) else completion(reply)
        if reply.reset_after == 0:
            return self._reset()
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {
            "content-type": "application/json",
            "content-length": len(content),
            **reply.headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        if reply.reset_after:
            self.wfile.write(content[: reply.reset_after])
            return self._reset()
        for piece in [content[at : at + 1] for at in range(len(content))] if reply.drip else [content]:
            self.wfile.write(piece)
            time.sleep(reply.drip)

    def _reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()

    def log_message(self, *_):
        pass


class ScriptedServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.headers, self.lock = [], [], threading.Lock()
        self.reply = lambda request: "no workflow here"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def arm(self, model="m", **keys):
        return {"model": f"openai/{model}", "api_base": f"http://127.0.0.1:{self.server_port}/v1", **keys}

    def handle_error(self, *_):
        """Clients hang up on purpose in these tests."""

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)
