"""Logs of Inspect, written here by Inspect itself, and promptfoo's results."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import flowassay
from flowassay.endings import input_error
from flowassay.importers.logs import inspect
from flowassay.storage.store import open_run
from scripted import ScriptedServer, failure

EVALUATE = """
import sys
from inspect_ai import Epochs, Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, match, scorer, stderr
from inspect_ai.solver import generate

@scorer(metrics=[accuracy(), stderr(cluster="parity")])
def hallucination():
    async def score(state, target):
        return Score(value="pass" if state.output.completion == target.text else "fail")
    return score

@scorer(metrics=[accuracy()])
def lucky():
    async def score(state, target):
        return Score(value="C" if state.epoch == 1 and state.sample_id % 2 else "I")
    return score

def run(folder, model, numbers=range(12), cache=False, task="echo", judge=None, target=str, epochs=1, **options):
    samples = [Sample(f"Repeat {n}", target=target(n), metadata={"parity": ["even", "odd"][n % 2]}) for n in numbers]
    eval(
        Task(samples, solver=generate(cache=cache), scorer=judge or match(numeric=True), name=task, epochs=epochs),
        model=f"openai-api/local/{model}", model_base_url=sys.argv[1], log_dir=folder, display="none",
        fail_on_error=False, max_retries=0, **options,
    )

run("weak", "weak", epochs=2)
run("strong", "strong", epochs=2, log_format="json")
run("shuffled", "strong", numbers=range(11, -1, -1))
run("failing", "failing", numbers=range(4))
from inspect_ai.model import CachePolicy
run("cached", "weak", numbers=[0], epochs=3, cache=CachePolicy(per_epoch=False), max_samples=1)
for folder in ("filled", "per_epoch"):
    run(folder, "weak", numbers=[1], epochs=3, cache=True)
for model in ("weak", "strong"):
    run("grid", model, numbers=range(4), task="small")
    run("grid", model, numbers=range(2, 6), task="large")
run("variant", "strong", task="echo_again")
run("best_of", "strong", numbers=range(2), judge=lucky(), epochs=Epochs(3, "max"))
run("clustered", "weak", judge=hallucination())
run("relabelled", "strong", numbers=range(2), target=lambda n: str(2 * n))
"""


def echo(request):
    """The weak model knows only the numbers below three."""
    number = int(request["messages"][-1]["content"].split()[-1])
    if request["model"] == "failing" and number == 1:
        return failure(400, "bad key sk-SECRET")
    if request["model"] == "failing" and number == 3:
        return failure(400, "sk-SECRET: the prompt is too long")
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
    return {each.parent.name: each for each in folder.glob("*/*echo*")} | {"grid": folder / "grid"}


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
    assert failing["match"].dropna().tolist()[:2] == [1, 1] and "provider_error" in set(
        failing["termination"]
    )
    errors = [trial.steps[-1].error for trial in run.run.trials if trial.termination == "provider_error"]
    assert [input_error(error) for error in errors] == [None, "ContextWindowExceededError"]
    assert len(cached) == 1 and "2 were left out" in repr(run)
    assert "SECRET" not in (tmp_path / "trials.jsonl").read_text()


def test_epochs_that_were_cached_apart_are_kept_without_their_timing(logs, tmp_path):
    trials = flowassay.import_results(logs["per_epoch"], tmp_path, "inspect").trials
    assert len(trials) == 3 and trials["seconds"].isna().all()


@pytest.mark.parametrize("one_by_one", [False, True])
def test_two_models_on_two_tasks_are_two_arms(cli, logs, tmp_path, one_by_one):
    files = sorted(logs["grid"].iterdir(), key=os.path.getmtime)
    for _ in range(2):
        for sources in [[file] for file in files] if one_by_one else [[logs["grid"]]]:
            cli("import", *sources, "--format", "inspect", "--run", tmp_path)
    run = flowassay.load(tmp_path)
    assert len(run.cases) == 8 and "large/1" in run.cases
    assert run.table.groupby("arm")["match"].agg(["count", "sum"]).to_numpy().tolist() == [[8, 8], [8, 4]]


def test_tasks_on_the_same_inputs_can_be_compared_as_arms(cli, logs, tmp_path):
    names = "--arm", "a", "--arm", "b"
    cli("import", logs["strong"], logs["variant"], *names, "--format", "inspect", "--run", tmp_path)
    study = open_run(tmp_path).study
    assert ([arm.name for arm in study.arms], len(study.cases)) == (["a", "b"], 12)


def test_inspects_own_figure_for_reduced_epochs_is_explained(cli, logs, tmp_path):
    said = cli("import", logs["best_of"], "--format", "inspect", "--run", tmp_path)
    assert 'epochs with "max" and reports lucky 0.5' in said
    assert flowassay.load(tmp_path).table["lucky"].mean() == pytest.approx(1 / 6)


def test_inspects_clusters_and_pass_and_fail_are_read(cli, logs, tmp_path):
    for name in ("clustered", "strong"):
        cli("import", logs[name], "--format", "inspect", "--run", tmp_path)
    run = open_run(tmp_path)
    assert {case.cluster for case in run.study.cases} == {"parity even", "parity odd"}
    assert sum(trial.recorded.get("hallucination", 0) for trial in run.trials) == 3
    assert (run.study.metric, run.study.lower_is_better) == ("hallucination", [])


def test_a_log_that_was_graded_against_other_targets_is_refused(cli, logs, tmp_path):
    cli("import", logs["weak"], "--format", "inspect", "--run", tmp_path)
    assert open_run(tmp_path).study.cases[1].expected == {"label": "1"}
    said = cli("import", logs["relabelled"], "--format", "inspect", "--run", tmp_path, exit=2)
    assert 'graded against "2", and the other arms against "1"' in said


def test_a_study_scores_a_logs_outputs(cli, logs, write_study, tmp_path):
    study = write_study([{"id": f"n{n}", "input": f"Repeat {n}"} for n in range(12)])
    cli("import", logs["weak"], "--format", "inspect", "--study", study, "--run", tmp_path / "run")
    table = flowassay.load(tmp_path / "run").table.set_index("case")
    assert set(table["executable"]) == {0} and table.loc["n2", "output"].tolist() == ["2", "2"]


def test_a_log_of_other_inputs_under_the_studys_ids_is_refused(cli, logs, write_study, tmp_path):
    ids = [case.id for case in inspect.read(logs["weak"]).cases]
    study = write_study([{"id": name, "input": f"Another {name}"} for name in ids])
    bring = "import", logs["weak"], "--format", "inspect", "--study", study, "--run", tmp_path / "run"
    assert "but the study's case" in cli(*bring, exit=2)
    cli(*bring, "--ignore", "input")


@pytest.mark.parametrize("format", ["inspect", "promptfoo", "tau-bench", "lm-eval"])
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
        "Peru": [1, 0, 1],
        "Chad": [1, 1],
        "Mali": [],
    }
    assert table["seconds"].dropna().tolist() == [0.5, 0.5] and table["cost"].isna().all()


def promptfoo_run(folder, *results):
    (folder / "out.json").write_text(json.dumps({"results": {"version": 3, "results": results}}))
    return flowassay.import_results(folder / "out.json", folder / "run", "promptfoo").run


def test_a_graders_outage_is_not_a_wrong_answer(tmp_path):
    down = {"pass": False, "metadata": {"graderError": True}, "assertion": {"metric": "Toxicity"}}

    def graded(index, *parts):
        grade = {"pass": False, "componentResults": parts}
        return result(index, str(index), success=False, gradingResult=grade, namedScores={"Toxicity": 0})

    wrong = {"pass": False}
    run = promptfoo_run(tmp_path, graded(0, down, {"pass": True}), graded(1, down, wrong), graded(2, wrong))
    assert [list(trial.recorded.values()) for trial in run.trials] == [[None] * 3, [0, None, None], [0, 0, 0]]
    assert (run.study.metric, run.study.lower_is_better) == ("success", [])


def test_a_reply_that_finished_in_an_error_is_no_wrong_answer(tmp_path):
    broken = result(1, "Chad", success=False, response={"output": "", "finishReason": "error"})
    assert [trial.failed for trial in promptfoo_run(tmp_path, result(0, "Peru"), broken).trials] == [
        False,
        True,
    ]


def test_only_the_arms_own_overflow_is_its_failure(tmp_path):
    overflow = {"success": False, "failureReason": 2, "error": "maximum context length sk-SECRET"}
    checks = {"assert": [{"type": "llm-rubric", "value": "Lima", "provider": {"apiKey": "sk-SECRET"}}]}
    run = promptfoo_run(
        tmp_path, result(0, "Peru", response=None, testCase=checks, **overflow), result(1, "Chad", **overflow)
    )
    assert [input_error(trial.steps[-1].error) for trial in run.trials] == [
        "ContextWindowExceededError",
        None,
    ]
    assert run.study.cases[0].expected == {"label": "llm-rubric Lima"} and "SECRET" not in repr(run)


@pytest.mark.skipif(not shutil.which("promptfoo"), reason="promptfoo is not on the PATH")
def test_results_that_promptfoo_itself_wrote(server, tmp_path):
    server.reply = echo
    settings = {"apiBaseUrl": server.arm()["api_base"], "apiKey": "none"}
    config = {
        "prompts": ["Repeat {{n}}"],
        "providers": [{"id": f"openai:chat:{model}", "config": settings} for model in ("weak", "failing")],
        "tests": [
            {"vars": {"n": str(n)}, "assert": [{"type": "equals", "value": str(n)}]} for n in (0, 1, 2, 4)
        ],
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
    assert sorted(scored.itertuples(index=False)) == [(6, 1), (6, 1), (8, 0.75), (8, 0.75)]
