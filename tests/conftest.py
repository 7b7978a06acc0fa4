import json
from pathlib import Path

import pandas as pd
import pytest
import yaml
from hypothesis import settings

import flowassay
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


@pytest.fixture(scope="module", autouse=True)
def no_engine(request, tmp_path_factory):
    """Hides the user's engines, except from their own tests, so that no result depends on them."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.parent.name != "engines":
            patch.setenv("FLOWASSAY_ENGINES", str(tmp_path_factory.mktemp("no engines")))
        yield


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


@pytest.fixture
def imported(tmp_path, cli):
    """Makes a run of this name from a table of these rows, and opens it."""

    def make(name, rows, *options):
        pd.DataFrame(rows).to_csv(tmp_path / f"{name}.csv", index=False)
        cli("import", tmp_path / f"{name}.csv", "--format", "table", "--run", tmp_path / name, *options)
        return flowassay.load(tmp_path / name)

    return make


@pytest.fixture
def label_study(tmp_path, write_study):
    """Writes an extraction study in which case n, whose input is n, expects the nth of these labels."""

    def write(labels, schema=None, **keys):
        plain = {"type": "object", "properties": {"label": {"type": "string"}}, "required": ["label"]}
        (tmp_path / "schema.json").write_text(json.dumps(schema or plain))
        field = next(iter((schema or plain)["properties"]))
        cases = [
            {"id": f"c{n}", "input": str(n), "expected": {field: label}} for n, label in enumerate(labels)
        ]
        return write_study(cases, **{"kind": "extraction", "schema": "schema.json", "repeats": 1} | keys)

    return write


@pytest.fixture
def stages(tmp_path, monkeypatch):
    from stages import Stages

    return Stages(tmp_path / "tables", monkeypatch)
