"""The jail and the worker's protocol, with a small Python program in place of an engine."""

import os
import socket
import sys
import sysconfig
import time
from pathlib import Path

import psutil
import pytest

from flowassay.cli import main
from flowassay.platforms.testing.engine import NoEngine
from flowassay.platforms.testing.worker import Crashed, Hung, Worker, shared_libraries

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the jail is Linux's")

PROGRAM = """
import json, os, socket, sys
print('{"done": null}', flush=True)
for line in sys.stdin:
    try:
        result = eval(json.loads(line)["try"])
    except OSError as error:
        result = type(error).__name__
    print(json.dumps({"done": result}), flush=True)
"""


@pytest.fixture
def jailed(tmp_path):
    python, library = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib"))
    (tmp_path / "shown").mkdir()
    mounts = shared_libraries([python, *library.glob("lib-dynload/_socket*")])
    mounts |= {str(python): python, str(library): library, "/shown": tmp_path / "shown"}
    worker = Worker([str(python), "-S", "-c", PROGRAM], mounts, {"LD_LIBRARY_PATH": "/libraries"})
    yield lambda expression, seconds=30: worker.request({"try": expression}, print, seconds)
    worker.stop()


def test_any_code_in_the_jail_gets_no_file_key_or_server(jailed, tmp_path, monkeypatch):
    monkeypatch.setenv("OUR_KEY", "secret")
    (tmp_path / "private.txt").write_text("secret")
    (tmp_path / "shown" / "public.txt").write_text("hello")
    assert jailed("open('/shown/public.txt').read()") == "hello"
    assert jailed(f"open('{tmp_path}/private.txt').read()") == "FileNotFoundError"
    assert jailed("open('/shown/../private.txt').read()") == "FileNotFoundError"
    assert jailed("open('/shown/public.txt', 'w').write('')") == "OSError"
    assert "secret" not in jailed("str(os.environ)")
    assert jailed(f"os.kill({os.getpid()}, 0)") == "ProcessLookupError"
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert jailed(f"socket.create_connection({server.getsockname()}).fileno()") == "OSError"


def test_a_worker_that_hangs_or_dies_is_replaced_and_leaves_no_process(jailed):
    before = psutil.Process().children(recursive=True)
    assert jailed("1") == 1
    started = [each for each in psutil.Process().children(recursive=True) if each not in before]
    with pytest.raises(Hung):
        jailed("sum(iter(int, 1))", seconds=0.3)
    time.sleep(0.5)
    assert started and not [each for each in started if each.is_running() and each.status() != "zombie"]
    with pytest.raises(Crashed, match="ZeroDivisionError"):
        jailed("1 / 0")
    assert jailed("2") == 2


def test_nothing_starts_where_the_jail_cannot_be_built(tmp_path):
    worker = Worker(["/bin/true"], {"/gone": tmp_path / "gone"}, {})
    with pytest.raises(NoEngine, match="cannot be isolated"):
        worker.request({}, print, 5)


def fake_node(folder, version):
    (folder / "node").write_text(f"#!/bin/sh\necho {version} $0\n")
    (folder / "node").chmod(0o755)
    return folder / "node"


def test_installing_shows_the_licence_and_needs_consent_and_node(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("FLOWASSAY_ENGINES", str(tmp_path / "engines"))
    monkeypatch.setenv("FLOWASSAY_NODE", str(fake_node(tmp_path, "20.1.0")))
    assert main(["engine", "install", "n8n"]) == 2
    shown = capsys.readouterr()
    assert "Sustainable Use License" in shown.out and "--yes" in shown.err
    assert main(["engine", "install", "n8n", "--yes"]) == 2
    assert "is Node 20.1.0, and the n8n engine needs Node 24. Get Node 24 from" in capsys.readouterr().err
    assert main(["engine", "install", "n9n"]) == 2
    assert not (tmp_path / "engines").exists()


def test_the_lock_file_pins_every_package_and_holds_no_address():
    lock = (
        Path(__file__).parent.parent / "lib/flowassay/platforms/n8n/engine/packages/package-lock.json"
    ).read_text()
    assert "://" not in lock
    assert lock.count('"integrity"') == lock.count('\n"node_modules/') > 100
