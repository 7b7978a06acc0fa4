"""Logs of Inspect, written here by Inspect itself, and promptfoo's results."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import flowassay
from scripted import ScriptedServer, failure

EVALUATE = """
import sys
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import generate

def run(folder, model, numbers=range(12), cache=False, **options):
    samples = [Sample(f"Repeat {n}", target=str(n), metadata={"parity": ["even", "odd"][n % 2]}) for n in numbers]
    eval(
        Task(samples, solver=generate(cache=cache), scorer=match(numeric=True), name="echo"),
        model=f"openai-api/local/{model}", model_base_url=sys.argv[1], log_dir=folder, display="none",
        fail_on_error=False, max_retries=0, **options,
    )

run("weak", "weak", epochs=2)
run("strong", "strong", epochs=2, log_format="json")
run("shuffled", "strong", numbers=range(11, -1, -1))
run("failing", "failing", numbers=range(3))
from inspect_ai.model import CachePolicy
run("cached", "weak", numbers=[0], epochs=3, cache=CachePolicy(per_epoch=False), max_samples=1)
"""


def echo(request):
    """The weak model knows only the numbers below three."""
    number = int(request["messages"][-1]["content"].split()[-1])
    if request["model"] == "failing" and number == 1:
        return failure(400, "bad key sk-SECRET")
    return str(number if request["model"] != "weak" or number < 3 else 99)


def offline(folder, server):
    origin = server.arm()["api_base"].removesuffix("/v1")
    switches = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "LOCAL_API_KEY": "none",
        "HTTP_PROXY": origin,
        "HTTPS_PROXY": origin,
        "NO_PROXY": "127.0.0.1",
    } | {f"PROMPTFOO_DISABLE_{name}": "1" for name in switches}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    with ScriptedServer() as server:
        server.reply = echo
        command = [sys.executable, "-c", EVALUATE, server.arm()["api_base"]]
        subprocess.run(command, cwd=folder, env=offline(folder, server), check=True)
    return {each.parent.name: each for each in folder.glob("*/*echo*")}


def test_two_inspect_logs_give_a_paired_verdict_in_two_commands(cli, logs, tmp_path):
    cli("import", logs["weak"], logs["strong"], "--format", "inspect", "--run", tmp_path / "run")
    cli("report", tmp_path / "run", "--out", tmp_path / "out")
    run = flowassay.load(tmp_path / "run")
    comparison = run.compare(*run.arms)
    assert (len(run.trials), len(run.cases), run.study.name) == (48, 12, "echo")
    assert (comparison.difference, comparison.p) == pytest.approx((0.75, 2 / 2**9))
    assert set(run.tags["parity"]) == {"even", "odd"} and set(run.trials["tokens"]) == {18}
    assert "openai-api/local/strong leads" in (tmp_path / "out/index.html").read_text()


def test_logs_of_one_model_are_separate_arms_paired_by_input(logs, tmp_path):
    sources = [logs["strong"], logs["shuffled"], logs["strong"]]
    table = flowassay.import_results(sources, tmp_path, "inspect").table
    assert table.groupby("arm").size().tolist() == [24, 12]
    assert set(table.groupby("case")["output"].nunique()) == {1}


def test_errors_are_not_wrong_answers_and_cached_epochs_are_not_evidence(logs, tmp_path):
    run = flowassay.import_results(
        [logs["failing"].parent, logs["cached"]], tmp_path, "inspect", ["failing", "cached"]
    )
    failing, cached = (run.table.query("arm == @arm") for arm in run.arms)
    assert failing["match"].dropna().tolist() == [1, 1] and "provider_error" in set(failing["termination"])
    assert len(cached) == 1 and "2 were left out" in repr(run)
    assert "SECRET" not in (tmp_path / "trials.jsonl").read_text()


def test_a_study_scores_a_logs_outputs(cli, logs, write_study, tmp_path):
    study = write_study([{"id": f"n{n}", "input": f"Repeat {n}"} for n in range(12)])
    cli("import", logs["weak"], "--format", "inspect", "--study", study, "--run", tmp_path / "run")
    table = flowassay.load(tmp_path / "run").table.set_index("case")
    assert set(table["executable"]) == {0} and table.loc["n2", "output"].tolist() == ["2", "2"]


@pytest.mark.parametrize("format", ["inspect", "promptfoo", "tau-bench"])
def test_other_files_are_refused_by_name(cli, logs, tmp_path, format):
    (tmp_path / "cut.eval").write_bytes(logs["weak"].read_bytes()[:900])
    (tmp_path / "other.json").write_text('{"results": 3}')
    for name in ("cut.eval", "other.json", "absent.json"):
        assert name in cli("import", tmp_path / name, "--format", format, "--run", tmp_path / "run", exit=2)
    assert not (tmp_path / "run").exists()


def test_older_and_cancelled_logs(cli, outside, tmp_path):
    printed = cli("import", *sorted(outside.glob("logs/inspect-*")), "--format", "inspect", "--run", tmp_path)
    assert 'the status "cancelled"' in printed and "has no scores" in printed
    table = flowassay.load(tmp_path).table
    assert len(table) == 18 and table[table["arm"].str.startswith("azureai")]["match"].mean() == 0.75


def result(index, country, provider="p", success=True, cached=False, **keys):
    return {
        "testIdx": index,
        "vars": {"country": country, "__repeatIndex": index},
        "provider": {"id": provider, "label": ""},
        "prompt": {"label": "Capital of {{country}}?"},
        "response": {"output": "a town", "cached": cached, "tokenUsage": {"total": 18}},
        "success": success,
        "score": float(success),
        "latencyMs": 500,
        "cost": 0,
    } | keys


def test_promptfoo_repeats_cached_replies_and_errors(tmp_path):
    results = [result(0, "Peru"), result(1, "Peru", success=False), result(2, "Peru", cached=True)]
    results += [result(index, "Chad", cached=True) for index in (3, 4)]
    results += [result(5, "Mali", success=False, failureReason=2, response={"error": "HTTP 500"})]
    results += [result(0, "Peru", promptIdx=1, prompt={"label": "Name it"})]
    (tmp_path / "out.json").write_text(json.dumps({"results": {"version": 3, "results": results}}))
    run = flowassay.import_results(tmp_path / "out.json", tmp_path / "run", "promptfoo")
    assert run.arms == ["p: Capital of {{country}}?", "p: Name it"]
    table = run.table[run.table["arm"] == run.arms[0]].assign(case=lambda rows: rows["case"].str[:4])
    assert table.groupby("case")["success"].agg(lambda values: list(values.dropna())).to_dict() == {
        "Peru": [1, 0],
        "Chad": [1],
        "Mali": [],
    }
    assert table["seconds"].dropna().tolist() == [0.5, 0.5] and table["cost"].isna().all()


@pytest.mark.skipif(not shutil.which("promptfoo"), reason="promptfoo is not on the PATH")
def test_results_that_promptfoo_itself_wrote(server, tmp_path):
    server.reply = echo
    settings = {"apiBaseUrl": server.arm()["api_base"], "apiKey": "none"}
    config = {
        "prompts": ["Repeat {{n}}"],
        "providers": [{"id": f"openai:chat:{model}", "config": settings} for model in ("weak", "failing")],
        "tests": [{"vars": {"n": str(n)}, "assert": [{"type": "equals", "value": str(n)}]} for n in range(4)],
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    for name in ("fresh.json", "cached.jsonl"):
        command = ["promptfoo", "eval", "-c", "config.json", "--repeat", "2", "-o", name]
        subprocess.run(command, cwd=tmp_path, env=offline(tmp_path, server), capture_output=True)
    run = flowassay.import_results(
        [tmp_path / "fresh.json", tmp_path / "cached.jsonl"], tmp_path / "run", "promptfoo"
    )
    scored = run.table.groupby("arm", sort=False)["success"].agg(["count", "mean"])
    assert len(run.cases) == 4
    assert sorted(scored.itertuples(index=False)) == [(3, 1), (4, 0.75), (6, 1), (8, 0.75)]
