"""The results of lm-evaluation-harness and tau2-bench."""

import json

import pytest
from msgspec.structs import replace

from flowassay import load
from flowassay.endings import input_error
from flowassay.storage.store import open_run, save_study

DATE = "2026-01-21T03-44-18.458309"


def evaluate(folder, model, tasks, date=DATE, **results):
    """Write files as lm-eval does. `tasks` has the lines of each samples file."""
    (folder / model).mkdir(parents=True, exist_ok=True)
    (folder / model / f"results_{date}.json").write_text(json.dumps({"model_name": f"org/{model}"} | results))
    for task, lines in tasks.items():
        (folder / model / f"samples_{task}_{date}.jsonl").write_text("\n".join(map(json.dumps, lines)))


def sample(doc, filter="none", target="4", **metrics):
    line = {
        "doc_id": doc,
        "doc": {"question": f"q{doc}", "answer": target},
        "target": target,
        "resps": [["4"]],
    }
    return line | {"filter": filter, "metrics": list(metrics)} | metrics


@pytest.fixture
def bring(cli, tmp_path):
    def run(source, format, *options, exit=0):
        said = cli("import", source, "--format", format, "--run", tmp_path / "run", *options, exit=exit)
        return said if exit else (open_run(tmp_path / "run"), said)

    return run


def test_real_lm_eval_samples(bring, outside):
    run, said = bring(outside / "logs/lm-eval", "lm-eval")
    assert run.study.arms[0].name.startswith("RylanSchaeffer/mem_Qwen3") and run.study.metric == "exact_match"
    assert [trial.recorded for trial in run.trials] == [{"exact_match": 0}] * 10
    assert run.study.cases[0].expected == {"label": "3"} and "5,000 documents, and this file has 10" in said


def test_filters_are_metrics_of_one_trial_and_the_results_give_directions(bring, tmp_path):
    lines = [
        sample(0, name, zing=3, em=mark, perplexity=-2.5, bleu=["a", "b"])
        for name, mark in {"strict": 0, "loose": 1}.items()
    ]
    evaluate(tmp_path, "m", {"gsm_8k": lines}, higher_is_better={"gsm_8k": {"zing": False, "em": True}})
    run, said = bring(tmp_path / "m", "lm-eval")
    assert [trial.recorded for trial in run.trials] == [
        {"zing_strict": 3, "em_strict": 0, "zing_loose": 3, "em_loose": 1}
    ]
    assert (run.study.metric, run.study.lower_is_better) == ("em_strict", ["zing_strict", "zing_loose"])
    assert "no score of its own in them: perplexity, bleu" in said


def test_models_tasks_and_evaluations(bring, tmp_path):
    logs, later = tmp_path / "logs", "2026-02-01T00-00-00.1"
    both = {task: [sample(doc, acc=1) for doc in range(2)] for task in ("arc", "boolq")}
    evaluate(logs, "big", both)
    evaluate(logs, "small", {"boolq": both["boolq"]})
    evaluate(logs, "small", {task: [sample(doc, acc=0) for doc in range(2)] for task in both}, later)
    bring(logs, "lm-eval")
    run, _ = bring(logs, "lm-eval")
    assert [case.id for case in run.study.cases] == ["arc/0", "arc/1", "boolq/0", "boolq/1"]
    scores = load(run.folder).scores.groupby("arm")["value"].agg(list).to_dict()
    assert scores == {"org/big": [1] * 4, "org/small": [1] * 2, f"org/small ({later})": [0] * 4}
    evaluate(tmp_path, "edited", {"arc": [sample(0, target="5", acc=1)]})
    assert 'graded against "5"' in bring(tmp_path / "edited", "lm-eval", exit=2)


def test_tasks_with_no_metric_in_common_need_a_headline(bring, tmp_path):
    evaluate(tmp_path, "m", {"arc": [sample(0, acc=1)], "gsm": [sample(0, exact_match=1)]})
    assert "--metric: acc, exact_match" in bring(tmp_path / "m", "lm-eval", exit=2)
    assert bring(tmp_path / "m", "lm-eval", "--metric", "acc")[0].study.metric == "acc"


def simulation(task, reason="user_stop", reward=1.0, messages=()):
    return {
        "task_id": task,
        "trial": 0,
        "termination_reason": reason,
        "reward_info": None if reward is None else {"reward": reward},
        "messages": messages,
    }


@pytest.mark.parametrize("as_folder", [False, True])
def test_tau2(bring, tmp_path, as_folder):
    usage = {"cost": 0.25, "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
    messages = [
        {"role": "assistant", "content": "Hi!", "cost": 0.0},
        {"role": "user", "content": "Where is it?", "cost": 7},
        {"role": "assistant", "tool_calls": [{"id": "c", "name": "find", "arguments": {"n": 1}}]} | usage,
        {"role": "tool", "content": "gone", "requestor": "assistant", "error": True},
        {"role": "assistant", "content": "Lost."} | usage,
    ]
    simulations = [
        simulation("1", messages=messages),
        simulation("2", "infrastructure_error", None),
        simulation("3", "max_steps", 0.0),
        simulation("4", "context_window_exceeded", None),
    ]
    results = {
        "info": {"agent_info": {"llm": "gpt"}},
        "tasks": [{"id": "1", "user_scenario": {"instructions": "Ask"}}],
    }
    (tmp_path / "tau2/simulations").mkdir(parents=True)
    if as_folder:
        for each in simulations:
            (tmp_path / f"tau2/simulations/{each['task_id']}.json").write_text(json.dumps(each))
    else:
        results["simulations"] = simulations
    (tmp_path / "tau2/results.json").write_text(json.dumps(results))
    run, _ = bring(tmp_path / ("tau2" if as_folder else "tau2/results.json"), "tau-bench")
    assert [(trial.recorded["completed"], trial.termination) for trial in run.trials] == [
        (1, None),
        (None, "provider_error"),
        (0, None),
        (None, "provider_error"),
    ]
    first, tool = run.trials[0], run.trials[0].steps[2]
    assert (first.arm, first.output, run.study.cases[0].input) == ("gpt", "Lost.", "Ask")
    assert (tool.request, tool.fault) == ({"name": "find", "arguments": {"n": 1}}, "error")
    assert load(run.folder).trials.loc[0, ["tokens", "cost"]].tolist() == [20, 0.5]
    assert [input_error(run.trials[at].steps[0].error) for at in (1, 3)] == [
        None,
        "ContextWindowExceededError",
    ]


def test_a_real_tau2_folder_without_rewards_is_not_scored(bring, outside):
    run, said = bring(outside / "logs/tau2", "tau-bench")
    assert [trial.recorded for trial in run.trials] == [{"completed": None}] * 3
    assert "no reward are not scored: 3" in said


def test_a_log_that_an_earlier_release_read_otherwise_is_never_added_twice(bring, tmp_path):
    evaluate(tmp_path, "m", {"arc": [sample(0, acc=1, f1=0.5)]})
    run, _ = bring(tmp_path / "m", "lm-eval", "--ignore", "f1")
    assert "already holds" in bring(tmp_path / "m", "lm-eval")[1]
    save_study(run.folder, replace(run.study, arms=[replace(arm, files=[]) for arm in run.study.arms]))
    assert "earlier release" in bring(tmp_path / "m", "lm-eval", exit=2)
    evaluate(tmp_path, "m", {"arc": [sample(0, acc=0)]})
    assert len(bring(tmp_path / "m", "lm-eval", "--arm", "new")[0].trials) == 2
    assert "earlier release" in bring(tmp_path / "m", "lm-eval", exit=2)
