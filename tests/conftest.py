import json
from pathlib import Path

import pytest
import yaml
from hypothesis import settings

from flowassay.cli import main
from scripted import ScriptedServer

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def outside():
    """Other people's data, which is read in place and is not part of the project."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside data (Chat2Workflow, ticket-ab.csv) is not beside this checkout")
    return folder


@pytest.fixture
def server():
    with ScriptedServer() as running:
        yield running


@pytest.fixture
def cli(capsys):
    """Runs the command, checks its exit code, and returns all that it printed."""

    def run(*arguments, exit=0):
        code = main([str(argument) for argument in arguments])
        printed = "".join(capsys.readouterr())
        assert code == exit, printed
        return printed

    return run


@pytest.fixture
def write_study(tmp_path):
    def write(cases=2, **keys):
        if isinstance(cases, int):
            cases = [{"id": f"c{number}", "input": f"request {number}"} for number in range(cases)]
        (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
        study = {
            "name": "trial",
            "kind": "workflow",
            "cases": "cases.jsonl",
            "arms": {"a": {"model": "openai/m"}},
        }
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(study | keys, sort_keys=False))
        return tmp_path / "study.yaml"

    return write
