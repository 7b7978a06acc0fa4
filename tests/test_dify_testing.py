"""What `flowassay test` and `engine install` do for Dify where no engine is installed."""

import json

import pytest
import yaml

import flowassay
from exports import block, dify, end
from flowassay.cli import main

VARIABLES = [
    {"variable": "code", "label": "", "type": "text-input", "max_length": 3},
    {"variable": "tone", "label": "", "type": "select", "options": ["warm", "cold"]},
    {"variable": "count", "label": "", "type": "number", "default": 7},
    {"variable": "scans", "label": "", "type": "file-list", "allowed_file_types": ["image"]},
]


@pytest.fixture(autouse=True)
def nothing_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWASSAY_ENGINES", str(tmp_path / "engines"))


@pytest.fixture
def command(tmp_path):
    nodes = [block("start", "start", variables=VARIABLES), end("start.code")]
    (tmp_path / "app.yml").write_text(yaml.safe_dump(dify(nodes, "start end")))
    return ["test", str(tmp_path / "app.yml"), "--tests", str(tmp_path / "tests.yaml")]


def test_a_draft_has_inputs_that_the_start_node_takes_and_running_it_asks_for_the_engine(
    command, tmp_path, capsys
):
    assert main([*command, "--draft"]) == 0
    (test,) = yaml.safe_load((tmp_path / "tests.yaml").read_text())["tests"]
    scans = [{"file": "example.png", "text": None}]
    assert test["input"] == {"code": "exa", "tone": "warm", "count": 7, "scans": scans}
    assert flowassay.list_tests(command[1], command[3]) == ["Start"]
    assert main(command) == 2 and "flowassay engine install dify" in capsys.readouterr().err


def test_a_misspelt_input_is_refused(command, tmp_path, capsys):
    (tmp_path / "tests.yaml").write_text(json.dumps({"tests": [{"name": "a", "input": {"tonne": "warm"}}]}))
    assert main(command) == 2 and "tone" in capsys.readouterr().err


def test_without_a_python_the_install_says_how_to_get_one(tmp_path, monkeypatch, capsys):
    for name in ("PATH", "PYENV_ROOT", "UV_PYTHON_INSTALL_DIR", "UV_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    assert main(["engine", "install", "dify"]) == 2
    assert "name it with --python" in capsys.readouterr().err
