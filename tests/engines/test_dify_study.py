"""Generated Dify workflows, graded by their cases' tests. The study is the example in the docs."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import flowassay
from exports import block, bound, condition, dify, if_else, llm, start, template
from flowassay.present.decision import decision_of
from flowassay.records import UNMEASURED, Trial
from test_static_checks import damaged
from workflows import case, codes, scorer

PAGE = (Path(__file__).parents[2] / "docs/tasks.md").read_text().partition("## Tasks for Dify")[2]
STUDY, (CASE,) = (
    yaml.safe_load(re.search(rf"(?s)```{form}\n(.*?)```", PAGE)[1]) for form in ("yaml", "json")
)
START = start(message="paragraph", amount="number")


def values_of(run):
    """The measured scores of the run's one trial."""
    assert len(run.trials) == 1
    return run.scores.dropna(subset="value").set_index("metric")["value"].to_dict()


def refund(decider=None, ports=("true", "false"), summary="summarize.text", write=None):
    nodes = [
        START,
        write or llm("summarize", "Summarize: {{#start.message#}}"),
        decider or if_else("decide", condition("start.amount", ">", "500")),
        template("escalate", "manager"),
        template("accept", "auto"),
        block(
            "join",
            "variable-aggregator",
            output_type="string",
            variables=[["escalate", "output"], ["accept", "output"]],
        ),
        block("end", "end", outputs=bound(route="join.output", summary=summary)),
    ]
    return dify(
        nodes, f"start summarize decide:{ports[0]} escalate join end", f"decide:{ports[1]} accept join"
    )


def by_model():
    classes = [{"id": "high", "name": "Above 500"}, {"id": "low", "name": "Up to 500"}]
    model = llm("", "")["data"]["model"]
    ask = block(
        "decide",
        "question-classifier",
        model=model,
        query_variable_selector=["start", "message"],
        classes=classes,
    )
    return refund(ask, ("high", "low"))


def script(code):
    outputs = {"text": {"type": "string"}}
    return block(
        "summarize",
        "code",
        code=code,
        code_language="python3",
        variables=bound(message="start.message"),
        outputs=outputs,
    )


ANSWERS = {
    "right": refund(),
    "boundary": refund(if_else("decide", condition("start.amount", "≥", "500"))),
    "swapped": refund(ports=("false", "true")),
    "unsummarized": refund(summary="start.message"),
    "crashes": refund(write=script("def main(message):\n    return {'text': message.split('|')[1]}")),
    "echo": dify(
        [START, block("end", "end", outputs=bound(route="start.amount", summary="start.message"))],
        "start end",
    ),
    "guessed": by_model(),
}


@pytest.fixture
def run_arms(server, cli, tmp_path):
    """Samples arms that give the answers of their names, and opens the run."""
    server.reply = lambda request: json.dumps(ANSWERS[request["model"]])

    def run(names, folder="run", case=CASE, **keys):
        (tmp_path / "cases.json").write_text(json.dumps([case]))
        arms = {name: server.arm(name, **keys) for name in names}
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(STUDY | {"arms": arms, "repeats": 1}))
        cli("run", tmp_path / "study.yaml", "--run", tmp_path / folder)
        return flowassay.load(tmp_path / folder).grade()

    return run


def is_form_only(run):
    return any("form only" in each for each in decision_of(run).warnings)


def test_answers_are_graded_by_their_tests_and_the_grades_need_no_engine(
    run_arms, cli, tmp_path, monkeypatch
):
    run_arms(ANSWERS)
    monkeypatch.setenv("FLOWASSAY_ENGINES", str(tmp_path / "none"))
    cli("pack", tmp_path / "run", "--out", tmp_path / "packed")
    shutil.rmtree(tmp_path / "run")
    run = flowassay.load(tmp_path / "packed")
    scores = run.scores.set_index(["metric", "arm"])
    values = scores["value"]
    assert values["executable"].dropna().to_dict() == {
        name: name == "right" for name in ANSWERS if name != "guessed"
    }
    assert {scores["source"][metric, "guessed"] for metric in ("executable", "total", "logic")} == {
        UNMEASURED
    }
    assert (values["total", "right"], values["total", "echo"], values["tests_passed", "boundary"]) == (
        100,
        0,
        0.5,
    )
    assert values["completeness"][["boundary", "unsummarized", "crashes"]].tolist() == [100, 75, 0]
    errors = run.findings.query("severity == 'error'").set_index("arm")
    assert errors["code"].drop("echo").to_dict() == {
        "boundary": "wrong-condition",
        "swapped": "wrong-condition",
        "unsummarized": "wrong-output",
        "crashes": "run-failure",
    }
    assert "swaps its two branches" in errors["fix"]["swapped"]
    assert '"Summarize" fails' in errors["message"]["crashes"]
    assert "only-echoes" in set(errors["code"]["echo"])
    walks = {arm: each.walks for (_, arm, _), each in run.assessments.items()}
    assert walks["right"] == []
    assert (walks["crashes"][0].ran, walks["crashes"][0].stopped) == (["start", "summarize"], "summarize")
    assert [(("decide", "true") in each.taken, each.stopped) for each in walks["boundary"]] == [(True, "")]
    assert all(each.inconclusive for each in walks["guessed"])
    drawing = run.draw(run.study.cases[0].id, "boundary").svg
    assert (drawing.count(" ran"), drawing.count("edge taken"), drawing.count("ended here")) == (6, 5, 1)
    assert not is_form_only(run)
    assert any("one of their tests was inconclusive" in each for each in decision_of(run).warnings)


def test_a_repaired_answer_in_yaml_is_run_and_drawn(run_arms, server):
    right = f"```yaml\n{yaml.safe_dump(ANSWERS['right'])}```"
    server.reply = lambda request: right if len(request["messages"]) > 2 else right.replace("if-else", "if")
    run = run_arms(["a"], repairs=1)
    (trial,) = run.run.trials
    assert trial.termination == "repaired"
    assert values_of(run)["total"] == 100
    assert "Escalate" in run.scorer.drawings(trial.output, [])[0]


def test_an_echo_fails_unless_the_tests_ask_for_exactly_that(run_arms):
    def executable(outputs, folder):
        test = {"name": "one", "input": {"message": "Hello", "amount": 1}, "outputs": outputs}
        return values_of(run_arms(["echo"], folder, CASE | {"tests": [test]}))["executable"]

    assert executable({"summary": {"mentions": ["Hello"]}}, "weak") == 0
    assert executable({"summary": "Hello"}, "exact") == 1


def test_runs_that_were_graded_in_two_ways_are_not_compared(run_arms, cli, tmp_path, monkeypatch):
    run_arms(["swapped"], "old")
    with monkeypatch.context() as patch:
        patch.setenv("FLOWASSAY_ENGINES", str(tmp_path / "none"))
        assert is_form_only(run_arms(["swapped"], "new"))
    for pair in (("old", "new"), ("new", "old")):
        said = cli("compare", *(tmp_path / each for each in pair), "--metric", "executable", exit=2)
        assert f"run or import {tmp_path / 'new'} again" in said
    run_arms(["swapped"], "new")
    cli("compare", tmp_path / "old", tmp_path / "new")


def test_a_tests_file_is_read_beside_the_cases_or_else_made_up(run_arms, server, tmp_path):
    read = block("read", "document-extractor", variable_selector=["start", "note"])
    export = dify(
        [start(note="file"), read, block("end", "end", outputs=bound(text="read.text"))], "start read end"
    )
    server.reply = lambda request: json.dumps(export)
    test = {"name": "one", "input": {"note": {"file": "note.txt"}}, "outputs": {"text": "Hello"}}
    for content, executable in ((None, None), ("Hello", 1), ("Goodbye", 0)):
        if content:
            (tmp_path / "note.txt").write_text(content)
        run = run_arms(["a"], case=CASE | {"tests": [test]})
        assert values_of(run).get("executable") == executable
    assert len(server.requests) == 1


def test_validate_runs_the_reference_and_finds_blind_spots(cli, tmp_path):
    def validate(exit, **case):
        (tmp_path / "cases.json").write_text(json.dumps([CASE | case]))
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(STUDY))
        return cli("validate", tmp_path / "study.yaml", exit=exit)

    assert "blind spots: 0" in validate(0, reference=ANSWERS["right"])
    said = validate(1, reference=ANSWERS["right"], tests=CASE["tests"][1:])
    assert 'the branch "false" of "Decide"' in said
    assert 'uses "≥" for ">"' in said
    assert "the reference is not executable" in validate(2, reference=ANSWERS["swapped"])


@settings(max_examples=40)
@given(st.data())
def test_no_damage_crashes_the_grader(data):
    task = case(tests=CASE["tests"])
    trial = Trial("c", "a", 1, "", "imported", output=json.dumps(damaged(data, ANSWERS["boundary"])))
    graded = scorer("dify").on_engine([task]).assess(task, trial)
    assert (graded.metrics["executable"] == 0) == bool(codes(graded, "error"))
