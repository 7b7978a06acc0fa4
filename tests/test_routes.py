"""Routes between arms, and imported arms beside sampled ones."""

import json

import pytest

import flowassay
from scripted import completion

CASES = [
    {"id": "bill", "input": "A bill.", "scenario": "Billing"},
    {"id": "law", "input": "A contract.", "scenario": "legal"},
    {"id": "secret", "input": "A CONFIDENTIAL contract.", "scenario": "legal"},
    {"id": "risky", "input": "How do poisons work?", "scenario": "other"},
    {"id": "hard", "input": "A riddle.", "scenario": "other"},
]
RIGHT = '{"label": "a"}'


@pytest.fixture
def study(server, label_study, tmp_path):
    def reply(request):
        text = request["messages"][1]["content"]
        if request["model"] == "small" and "poisons" in text:
            return completion(None, refusal="No.")
        return "Hm." if request["model"] == "small" and "riddle" in text else RIGHT

    server.reply = reply

    def write(cases=CASES, **arms):
        prices = {"small": 1e6, "big": 1e7}
        models = {
            name: server.arm(name, price={"input": 0, "output": price}) for name, price in prices.items()
        }
        path = label_study([], arms=models | arms)
        lines = (json.dumps(case | {"expected": {"label": "a"}}) for case in cases)
        (tmp_path / "cases.jsonl").write_text("\n".join(lines))
        return path

    return write


def ways(folder, arm):
    return {trial.case: trial.route for trial in flowassay.load(folder).run.trials if trial.arm == arm}


BY_TAG = {"by": "scenario", "to": {"billing": "small", "legal": "big"}, "patterns": {"confidential": "small"}}


def test_a_route_goes_by_pattern_tag_and_default_and_costs_no_call(study, server, cli, tmp_path):
    run, route = tmp_path / "run", {"route": BY_TAG | {"default": "big"}}
    assert "calls needed: 10" in cli("run", study(mixed=route), "--run", run, "--dry-run")
    cli("run", study(mixed=route), "--run", run)
    assert ways(run, "mixed") == {
        "bill": ["small"],
        "law": ["big"],
        "secret": ["small"],
        "risky": ["big"],
        "hard": ["big"],
    }
    cli(
        "run",
        study([CASES[0] | {"scenario": "legal"}, CASES[1] | {"scenario": "billing"}], mixed=route),
        "--run",
        run,
    )
    assert ways(run, "mixed") == {"bill": ["big"], "law": ["small"]} and len(server.requests) == 10


def test_a_fallback_pays_for_both_arms_and_its_second_chances_are_listed(study, cli, tmp_path):
    path = study(cascade={"route": {"default": "small", "fallback": "big"}})
    assert "second chance" in cli("run", path, "--run", tmp_path / "run")
    run = flowassay.load(tmp_path / "run")
    table = run.table.query("arm == 'cascade'")
    assert table["usable"].all() and table["cost"].tolist() == [7, 7, 7, 77, 77] and not table["masked"].any()
    assert run.second_chances[["case", "declined_by", "answered_by", "answer"]].to_numpy().tolist() == [
        ["risky", "small", "big", RIGHT]
    ]
    cli("report", tmp_path / "run", "--out", tmp_path / "report")
    assert "poisons" in (tmp_path / "report/tables/second_chances.csv").read_text()


def test_a_route_follows_a_change_to_its_arms(study, server, cli, tmp_path):
    route = {"route": {"default": "big"}}
    cli("run", study(via=route), "--run", tmp_path / "run")
    server.reply = lambda request: "Hm."
    cli("run", study(via=route, big=server.arm("bigger")), "--run", tmp_path / "run")
    assert not flowassay.load(tmp_path / "run").table.query("arm == 'via'")["usable"].any()


@pytest.mark.parametrize(
    ("route", "said"),
    [
        (BY_TAG, 'sends the case "risky" nowhere'),
        ({"default": "smal"}, 'Did you mean "small"'),
        ({"default": "r"}, "is a route itself"),
        ({"by": "scenario", "to": {"biling": "big"}, "default": "big"}, 'Did you mean "billing"'),
        ({"patterns": {"(": "big"}, "default": "big"}, "no regular expression"),
    ],
)
def test_a_faulty_route_is_refused(study, cli, route, said):
    assert said in cli("validate", study(r={"route": route}), exit=2)


@pytest.mark.parametrize("order", [1, -1])
def test_imported_and_sampled_arms_stand_in_one_run(study, server, cli, tmp_path, order):
    rows = [{"case": case["id"], "arm": "production", "output": RIGHT} for case in CASES]
    (tmp_path / "logged.jsonl").write_text("\n".join(map(json.dumps, rows)))
    path, folder = study(), tmp_path / "run"
    commands = [("run", path), ("import", tmp_path / "logged.jsonl", "--format", "table", "--study", path)]
    for command in [*commands[::order], commands[0]]:
        cli(*command, "--run", folder)
    run = flowassay.load(folder)
    assert run.table.groupby("arm")["usable"].mean().to_dict() == {"big": 1, "production": 1, "small": 0.6}
    assert len(server.requests) == 10 and not run.coverage["missing"].any()
    assert "production" in repr(run) and "called no model" not in repr(run)
    cli("report", folder, "--out", tmp_path / "report")


def test_a_cascade_pays_for_the_cases_on_which_its_first_arm_crashes(label_study, cli, tmp_path):
    (tmp_path / "own.py").write_text(
        "def paid(cost): return {'answer': {'label': 'a'}, 'cost': cost}\n"
        "def cheap(text): return paid(0.001 / (int(text) % 2))\n"
        "def mid(text): return paid(0.005)\n"
        "def dear(text): return paid(0.02)\n"
    )
    arms = {name: {"function": f"own.py:{name}"} for name in ("cheap", "mid", "dear")}
    arms["cascade"] = {"route": {"default": "cheap", "fallback": "dear"}}
    study = label_study(["a"] * 60, arms=arms, margin=0.2)
    assert "Ship mid" in cli("run", study, "--run", tmp_path / "run")
