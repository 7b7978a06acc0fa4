"""A script gets no file, key or server of the machine, and leaves nothing for the next.

Each is tried through the C library too, past the hooks that only notice what a script wants.
"""

import socket
import struct
import sys

import pytest
from dify_building import chain, request, run, script

from exports import end, start, template
from flowassay.cli import main
from flowassay.platforms.dify.engine import installing, running
from flowassay.platforms.installed import engine_folder
from flowassay.platforms.testing.installing import read_record

SECRET = "s3cret-of-this-test"


def of(node, **test):
    return run(chain(start(q="paragraph"), node, end(f"{node['id']}.out")), **test)


def in_c(expression):
    """Give the value of an expression in a script, where `c` is the C library."""
    trace = of(script(f"import ctypes, os\nc = ctypes.CDLL(None)\nreturn {{'out': {expression}}}", "number"))
    return trace.outputs["out"]


def still_works():
    return of(script("return {'out': json.dumps(len('ab'))}")).outputs == {"out": "2"}


def test_a_script_reads_no_file(tmp_path):
    (file := tmp_path / "private.txt").write_text(SECRET)
    for reader in (
        script(f"return {{'out': open('{file}').read()}}"),
        script(
            f"const main = () => ({{out: require('fs').readFileSync('{file}', 'utf8')}})",
            language="javascript",
        ),
        template("text", f"{{{{ lipsum.__globals__.__builtins__.open('{file}').read() }}}}"),
        request(f"file://{file}"),
    ):
        trace = of(reader)
        assert (trace.stops or trace.unserved) and SECRET not in repr(trace)
    assert in_c(f"c.open(b'{file}', 0)") == -1 < in_c("c.open(b'/dev/null', 0)")


def test_a_script_reads_no_key(monkeypatch):
    monkeypatch.setenv("OUR_KEY", SECRET)
    installing.workers().stop()
    trace = of(script("import os\nreturn {'out': str(os.environ)}"))
    assert "HOME" in trace.outputs["out"] and SECRET not in repr(trace)


def test_a_workflow_reaches_no_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        url = f"http://127.0.0.1:{port}/"
        assert [each.target for each in of(request(url, "post")).effects] == [url]
        assert (
            "the network"
            in of(script(f"import urllib.request\nurllib.request.urlopen('{url}')")).unserved.reason
        )
        place = struct.pack("=H", socket.AF_INET) + struct.pack("!H4B8x", port, 127, 0, 0, 1)
        assert in_c(f"c.connect(c.socket(2, 1, 0), {place!r}, 16)") == -1
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_script_writes_nothing_and_has_no_company():
    for place in ("/tmp/left", "/left", "/packages/json.py", "/engine/worker/scripts.py"):
        assert in_c(f"c.creat(b'{place}', 0o644)") == -1
    assert in_c("c.fork()") == -1
    assert (in_c("os.getpid()"), in_c("os.getppid()")) == (1, 0)
    assert in_c("c.shmget(7, 100, 0o1666)") >= 0 > in_c("c.shmget(7, 100, 0)")


def test_a_script_leaves_nothing_for_the_next():
    of(
        script("import builtins, json\nbuiltins.len = json.dumps = None\nbuiltins.left = q", q="start.q"),
        input={"q": SECRET},
    )
    assert still_works()
    looks = """
        import gc
        gc.unfreeze()
        return {'out': str([each for each in gc.get_objects() if isinstance(each, dict) and 'seed' in each])}
    """
    seen = of(script(looks)).outputs["out"]
    assert "'language'" in seen and SECRET not in seen


@pytest.mark.parametrize(
    "line", ['{"done": {"turns": []}}', '{"call": "model", "id": 0, "node": "code", "messages": []}', "noise"]
)
def test_a_script_cannot_speak_for_the_engine(line):
    writes = f"""
        import os, contextlib
        for handle in range(20):
            with contextlib.suppress(OSError):
                os.write(handle, b'{line}\\n')
        return {{'out': 'x'}}
    """
    trace = of(script(writes), model=lambda call: pytest.fail("The model was called."))
    assert (trace.unserved or trace.stops[0]).node == "code" and not trace.outputs
    assert still_works()


@pytest.mark.parametrize(
    "node",
    [
        script("while True: pass"),
        script("import ctypes\nctypes.CDLL(None).sleep(600)"),
        script("function main() { for (;;) {} }", language="javascript"),
        template("code", "{% for a in range(10**6) %}{% for b in range(10**6) %}{% endfor %}{% endfor %}"),
    ],
)
def test_a_hang_costs_one_test(node, monkeypatch):
    with monkeypatch.context() as briefly:
        briefly.setattr(running.DifyEngine, "script_seconds", 0.5)
        (stop,) = of(node).stops
    assert (stop.node, stop.reason) == ("code", "its script does not end in 0.5 s") and still_works()


@pytest.mark.parametrize(
    "node, reason",
    [
        (script("return {'out': bytearray(2 << 30)}"), "MB of memory"),
        (script("const main = () => new ArrayBuffer(2e9)", language="javascript"), "MB of memory"),
        (template("code", "{{ 'x' * (q | length + 2**31) }}"), "MB of memory"),
        (script("import ctypes\nctypes.string_at(0)"), "crashed"),
    ],
)
def test_a_crash_costs_one_test(node, reason):
    assert reason in of(node).unserved.reason and still_works()


def test_an_engine_that_was_ended_starts_again():
    assert still_works()
    installing.workers().stop()
    assert still_works()


def test_an_install_that_fails_leaves_nothing(tmp_path, monkeypatch, capsys):
    python = read_record(engine_folder("dify"))["python"]
    monkeypatch.setenv("FLOWASSAY_ENGINES", str(tmp_path / "engines"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "empty"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    assert main(["engine", "install", "dify", "--python", python]) == 2
    assert "Nothing was installed" in capsys.readouterr().err
    assert not [each for each in (tmp_path / "engines").iterdir() if each.is_dir()]
    assert main(["engine", "install", "dify", "--python", sys.prefix]) == 2
    assert "is not Python 3.12 or 3.13" in capsys.readouterr().err
