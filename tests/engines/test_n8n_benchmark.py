"""The benchmark on the engine: its references, and a study from its answers to its decision."""

import copy
import json
import shutil

import pandas as pd
import pytest
from benchmark import FOLDER, cases, graph, is_caught, mutants, suite_of
from building import N8N, code, flow, run

import flowassay
from exports import step
from flowassay.cli import main
from flowassay.platforms.n8n.described import described_findings
from flowassay.present.decision import decision_of
from flowassay.records import UNMEASURED

(CASE,) = (case for case in cases() if case["id"] == "integ-12")


@pytest.mark.parametrize("scenario", ["sync", "sched", "appr", "ai", "integ"])
def test_every_reference_passes_and_has_no_finding(scenario):
    for case in (case for case in cases() if case["id"].startswith(scenario)):
        export = case["reference"]
        assert not N8N.check(export).findings + described_findings(export), case["id"]
        assert [each.test.name for each in suite_of(case).run(graph(export)) if not each.passed] == [], case[
            "id"
        ]


def test_the_defects_seeded_in_a_reference_are_caught():
    seeded = list(mutants(CASE["reference"]))
    assert len(seeded) > 10 and not is_caught(CASE, graph(CASE["reference"]))
    assert [words for words, workflow in seeded if not is_caught(CASE, workflow)] == []


def test_the_prompts_complex_example_does_what_its_request_says():
    fixtures = {"http": {"https://sky.example/tonight": {"cloud_pct": 10}}}
    expect = [
        {"service": "approval", "target": "director@sky.example"},
        {
            "service": "sheet",
            "target": "Nights",
            "values": {"who": "a@x.example", "dome": "north", "hours": 5},
        },
    ]
    booking = {"observer": "a@x.example", "dome": "north", "hours": "5"}
    assert run(N8N.catalogue.examples["complex"].workflow, fixtures, input=booking, expect=expect).passed


def edited(old, new):
    text = json.dumps(CASE["reference"])
    assert old in text
    return json.loads(text.replace(old, new))


def with_last(node):
    export = copy.deepcopy(CASE["reference"])
    export["nodes"].append(node)
    export["connections"]["Hold stock"] = {"main": [[{"node": node["name"], "type": "main", "index": 0}]]}
    return export


ANSWERS = {
    "right": CASE["reference"],
    "boundary": edited('"gt"', '"gte"'),
    "invented": edited('"sendBody": true', '"sendBodi": true'),
    "elsewhere": edited("dock/pallet-received", "dock/other"),
    "unnamed": edited("Read logger", "HTTP Request1"),
    "idle": flow([CASE["reference"]["nodes"][0] | {"name": "hook"}, code("return []", "think")]),
    "unserved": with_last(step("Tell the news", "hackerNews", resource="user", username="a")),
}


@pytest.fixture
def study(write_study):
    return lambda **keys: write_study(
        [CASE], platform="n8n", prompt=str(FOLDER / "prompt.md"), repeats=1, **keys
    )


def import_answers(study, folder, answers):
    lines = (
        json.dumps({"case": CASE["id"], "arm": arm, "output": json.dumps(each)})
        for arm, each in answers.items()
    )
    (folder / "answers.jsonl").write_text("\n".join(lines))
    options = ["--format", "table", "--study", str(study), "--run", str(folder / "run")]
    assert main(["import", str(folder / "answers.jsonl"), *options]) == 0


def is_form_only(run):
    return any("form only" in each for each in decision_of(run).warnings)


def test_answers_are_run_once_and_their_grades_need_no_engine(study, tmp_path, monkeypatch):
    import_answers(study(), tmp_path, ANSWERS)
    monkeypatch.setenv("FLOWASSAY_ENGINES", str(tmp_path / "none"))
    assert main(["pack", str(tmp_path / "run"), "--out", str(tmp_path / "packed")]) == 0
    shutil.rmtree(tmp_path / "packed/derived", ignore_errors=True)
    run = flowassay.load(tmp_path / "packed")
    scores = run.scores.set_index(["arm", "metric"])
    values = scores["value"]
    assert (values["right", "total"], values["idle", "total"], values["idle", "executable"]) == (100, 0, 0)
    assert values["unnamed", "executable"] == 1 and values["unnamed", "readability"] < 100
    for metric in ("executable", "total", "tests_passed"):
        assert scores["source"]["unserved", metric] == UNMEASURED
    errors = run.findings.query("severity == 'error'").groupby("arm")["code"].agg(set)
    assert (errors["boundary"], errors["elsewhere"]) == ({"wrong-condition"}, {"wrong-trigger"})
    assert "unknown-parameter" in errors["invented"] and "unserved" not in errors
    walks = {arm: each.walks for (_, arm, _), each in run.assessments.items()}
    assert walks["right"] == [] and "Hold stock" in walks["boundary"][0].ran
    assert (walks["unserved"][0].stopped, walks["unserved"][0].inconclusive) == ("Tell the news", True)
    assert not is_form_only(run)

    import_answers(study(), tmp_path, {"late": ANSWERS["boundary"]})
    mixed = flowassay.load(tmp_path / "run")
    assert is_form_only(mixed) and "tests_passed" not in mixed.metrics
    assert mixed.scores.query("metric == 'executable' and arm in ['late', 'boundary']")["value"].tolist() == [
        1,
        1,
    ]
    monkeypatch.undo()
    import_answers(study(), tmp_path, {"late": ANSWERS["boundary"]})
    assert not is_form_only(flowassay.load(tmp_path / "run"))


def test_a_repaired_answer_is_run_and_drawn(study, server, tmp_path):
    right = json.dumps(CASE["reference"])
    server.reply = lambda request: right if len(request["messages"]) > 2 else right.replace(".jira", ".jirra")
    assert main(["run", str(study(arms={"a": server.arm(repairs=1)})), "--run", str(tmp_path / "run")]) == 0
    run = flowassay.load(tmp_path / "run")
    assert run.trials["termination"].tolist() == ["repaired"] and "jirra" in str(
        server.requests[1]["messages"][-1]
    )
    assert run.scores.set_index("metric")["value"][["executable", "tests_passed"]].tolist() == [1, 1]
    assert "Hold stock" in run.kind.scorer(run.study.settings).drawings(right, [])[0]


def test_validate_runs_the_reference_and_finds_what_no_test_notices(write_study, capsys):
    weak = CASE | {"tests": [test for test in CASE["tests"] if not test["expect"]]}
    assert main(["validate", str(write_study([weak], platform="n8n"))]) == 1
    assert 'No test takes the branch "true" of "Had excursion?"' in capsys.readouterr().out
    assert (
        main(["validate", str(write_study([CASE | {"reference": ANSWERS["boundary"]}], platform="n8n"))]) == 2
    )
    assert "the reference is not executable" in capsys.readouterr().err


def test_the_engine_gives_the_bundled_answers_the_grades_that_they_have(tmp_path):
    stored = flowassay.load(FOLDER.parents[1] / "recorded/n8n").table
    some = pd.concat([stored[stored["executable"] < 1], stored[stored["executable"] == 1][::45]])
    some[["case", "arm", "repeat", "output"]].to_json(tmp_path / "some.jsonl", orient="records", lines=True)
    options = ["--format", "table", "--study", str(FOLDER / "recorded.yaml"), "--run", str(tmp_path / "run")]
    assert main(["import", str(tmp_path / "some.jsonl"), *options]) == 0
    both = some.merge(flowassay.load(tmp_path / "run").table, on=["case", "arm", "repeat"])
    assert len(both) == len(some) > 15
    for metric in ("executable", "tests_passed", "total"):
        assert both[f"{metric}_x"].tolist() == both[f"{metric}_y"].tolist()
