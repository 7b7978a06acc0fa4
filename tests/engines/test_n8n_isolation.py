"""A workflow gets no file, key or server of the machine. tests/test_jail.py shows the same of any code in the jail."""

import json
import socket

import pytest
from building import code, fields, flow, run

from exports import step
from flowassay.cli import main
from flowassay.platforms.n8n.engine import installing

SECRET = "s3cret-of-this-test"


def all_it_got(result):
    trace = result.trace
    return json.dumps([trace.returned, trace.effects, trace.stops, trace.unserved], default=str)


def test_a_workflow_reads_no_file(tmp_path):
    (file := tmp_path / "private.txt").write_text(SECRET)
    for reader in (
        code(f"return [{{text: require('fs').readFileSync('{file}', 'utf8')}}]"),
        step("read", "readWriteFile", fileSelector=str(file)),
        step("read", "httpRequest", 4.2, url=f"file://{file}"),
    ):
        result = run(flow([reader]))
        assert not result.passed and SECRET not in all_it_got(result)


def test_a_workflow_reads_no_key(monkeypatch):
    monkeypatch.setenv("OUR_KEY", SECRET)
    installing.worker().stop()
    for reader in (
        code("return [{key: $env.OUR_KEY}]"),
        code("return [{key: process.env.OUR_KEY}]"),
        fields("read", key="={{ $env.OUR_KEY }} {{ process.env.OUR_KEY }}"),
    ):
        assert SECRET not in all_it_got(run(flow([reader]), {"env": {"OTHER": "1"}}))


def test_a_workflow_reaches_no_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        for caller in (
            step("call", "httpRequest", 4.2, method="POST", url=url),
            code(f"return [await this.helpers.httpRequest({{method: 'POST', url: '{url}'}})]"),
        ):
            assert [each.target for each in run(flow([caller])).trace.effects] == [url]
        assert run(flow([code(f"await fetch('{url}')")])).failed
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_an_install_that_fails_leaves_nothing(tmp_path, monkeypatch, capsys):
    node = installing._find_node(installing.read_record(installing.engine_folder("n8n"))["node"])
    monkeypatch.setenv("FLOWASSAY_NODE", str(node))
    monkeypatch.setenv("FLOWASSAY_ENGINES", str(tmp_path / "engines"))
    monkeypatch.setenv("npm_config_cache", str(tmp_path / "empty"))
    monkeypatch.setenv("npm_config_offline", "true")
    assert main(["engine", "install", "n8n", "--yes"]) == 2
    assert "nothing was installed" in capsys.readouterr().err
    assert not [each for each in (tmp_path / "engines").iterdir() if each.is_dir()]
