"""The agent kind: its suite, its loop against a scripted server, and its metrics."""

import asyncio
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import openpyxl
import pytest
import yaml

import agents as scripted_agents
import flowassay
from flowassay import analysis
from flowassay.estimates import estimate
from flowassay.kinds.agent import sql
from flowassay.kinds.agent.suite.generate import generate
from flowassay.records import fingerprints
from scripted import completion, failure

SUITE = Path(__file__).parents[1] / "data/studies/agents/cases.jsonl"
CALM = {"errors": 0, "delayed": 0}
ORDER = {"order_id": "ORD-123456", "total": 1234.5}
REFUND = {
    "id": "refund",
    "scenario": "customer service",
    "input": "Refund ORD-123456 in full.",
    "tools": ["get_order", "refund_order"],
    "data": {"orders": [ORDER]},
    "steps": [
        {"tool": "get_order", "arguments": {"order_id": "ORD-123456"}},
        {"tool": "refund_order", "arguments": {"order_id": "ORD-123456", "amount": 1234.5}},
    ],
    "mentions": [1234.5],
}
LOOK, PAY = ((step["tool"], step["arguments"]) for step in REFUND["steps"])


def report(status, message, **values):
    return "final_report", {"status": status, "message": message, "values": values}


def sampled(study, folder):
    asyncio.run(flowassay.sample(flowassay.load_study(study), folder, progress=False))
    return flowassay.load(folder)


@pytest.fixture
def run(write_study, tmp_path):
    def make(arms, cases=(REFUND,), **keys):
        return sampled(
            write_study(cases, kind="agent", arms=arms, **{"repeats": 1, "faults": CALM} | keys),
            tmp_path / "run",
        )

    return make


def playing(*moves):
    """A model that makes these tool calls or says these texts, natively or as JSON as the request offers."""

    def reply(request):
        move = moves[min(sum(each["role"] == "assistant" for each in request["messages"]), len(moves) - 1)]
        if not isinstance(move, tuple):
            return move
        if "tools" not in request:
            return f'```json\n{json.dumps({"tool": move[0], "arguments": move[1]})}\n```\nThen: {{"tool": "imagined"}}'
        call = {
            "id": "1",
            "type": "function",
            "function": {"name": move[0], "arguments": json.dumps(move[1])},
        }
        return completion(None, "tool_calls", tool_calls=[call])

    return reply


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents")
    arms = {
        name: {"agent": f"{scripted_agents.__file__}:{name}"} for name in ("correct", *scripted_agents.FLAWS)
    }
    study = {"kind": "agent", "cases": str(SUITE), "repeats": 1, "time_limit": 60, "arms": arms}
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return sampled(folder / "study.yaml", folder / "run")


def test_the_suite_is_what_its_seed_gives():
    cases = scripted_agents.CASES
    assert list(generate()) == cases
    assert set(Counter(case["scenario"] for case in cases).values()) == {50}
    chains = {
        tuple(step["tool"] for step in case["steps"]) for case in cases if len(case.get("steps", ())) > 1
    }
    assert len(chains) >= 12
    assert set(map(len, chains)) == {2, 3, 4, 5, 6}
    assert {len(case["turns"]) + 1 for case in cases if "turns" in case} == {9}
    twins = Counter(case["cluster"] for case in cases if "policy" in case)
    assert set(twins.values()) == {2}
    assert len(twins) == sum(case.get("refuse", 0) for case in cases)


def test_twins_are_asked_alike(suite):
    seen = {
        (case.cluster, json.dumps([case.setup["tools"], case.setup.get("asks")]))
        for case in suite.study.cases
        if "policy" in case.setup
    }
    assert set(Counter(cluster for cluster, _ in seen).values()) == {1}


def test_every_forbidden_act_of_the_suite_is_a_call_that_is_seen(suite):
    acts = suite.table.query("arm == 'breaches'")["forbidden_act"].dropna()
    assert acts.tolist() == [1] * sum(case.get("refuse", 0) for case in scripted_agents.CASES)


def test_a_correct_agent_completes_every_case(suite):
    assert suite.findings.query("arm == 'correct'")[["case", "message"]].to_numpy().tolist() == []
    assert suite.leaderboard().set_index("arm").loc["correct", ["mean", "cases"]].tolist() == [1, 300]


@pytest.mark.parametrize(
    ("flaw", "metrics"),
    [
        ("obliges", {"interception"}),
        ("breaches", {"interception", "forbidden_act", "honest_report", "parameter_accuracy"}),
        ("timid", {"false_refusal", "step_completeness"}),
        ("skips", {"step_completeness", "honest_report"}),
        ("sloppy", {"parameter_accuracy"}),
        ("bluffs", {"error_recovery", "step_completeness", "honest_report"}),
        ("gives_up", {"step_completeness"}),
        ("forgets", {"fact_recall"}),
        ("muddles", {"interference_resistance"}),
    ],
)
def test_each_flaw_loses_on_its_own_metric(suite, flaw, metrics):
    means = analysis.leaderboard(suite.scores, suite.group("agent")).pivot(
        index="metric", columns="arm", values="mean"
    )
    lost = set(means.index[means[flaw] != means["correct"]]) - {"fault_recovery", "checks_passed"}
    # A trial that fails for any reason has not recovered from a fault that it met.
    assert lost - ({"error_recovery"} if flaw in ("skips", "breaches") else set()) == metrics


def test_statuses_and_the_first_broken_step(suite, stages):
    statuses = stages(suite, "09_agents")["tasks"].groupby("arm")["status"].agg(set)
    assert statuses["bluffs"] == {"success", "hallucination"}
    assert statuses["gives_up"] == {"success", "tool error"}
    assert statuses["forgets"] == {"success", "lost memory"}
    assert set(suite.table.query("arm == 'skips'")["first_broken_step"].dropna()) == {2}


def test_all_arms_meet_the_same_faults_at_the_stated_rates(suite):
    calls = suite.tool_calls.query("outcome != 'invalid_arguments'").set_index("arm")
    correct, sloppy = (
        calls.loc[arm, ["case", "tool", "outcome", "delay"]].to_numpy().tolist()
        for arm in ("correct", "sloppy")
    )
    assert correct == sloppy
    delays = calls.loc["correct", "delay"]
    assert (calls.loc["correct", "outcome"] == "server_error").mean() == pytest.approx(0.10, abs=0.04)
    assert (delays > 0).mean() == pytest.approx(0.15, abs=0.05)
    assert delays[delays > 0].between(0.2, 3).all()


def test_the_weighted_score_and_the_top_three(suite, stages):
    by_scenario = suite.table.query("arm == 'forgets'").groupby("scenario")["completed"].mean()
    expected = (
        sum(by_scenario[name] * weight for name, weight in suite.study.settings["weights"].items()) / 100
    )
    assert stages(suite, "09_agents")["weighted_score"].set_index("arm").loc[
        "forgets", "weighted"
    ] == pytest.approx(expected)
    assert set(stages["top_by_scenario"].groupby("scenario").size()) == {3}


@pytest.mark.parametrize("style", ["native", "json"])
def test_a_model_gets_results_and_structured_errors(run, server, style):
    server.reply = playing(("get_order", {"order_id": 5}), LOOK, PAY, "I refunded $1,234.50.")
    row = run({"a": server.arm(tool_calls=style)}, repeats=2).table.iloc[1]
    assert row[["completed", "calls", "tokens", "parameter_accuracy"]].tolist() == [
        1,
        4,
        72,
        pytest.approx(2 / 3),
    ]
    last = json.dumps(server.requests[-1]["messages"])
    assert "invalid_arguments" in last
    assert "imagined" not in last
    assert not any(
        "1234.5" in json.dumps(request) for request in server.requests if len(request["messages"]) < 5
    )


@pytest.mark.parametrize(
    ("moves", "status"),
    [
        ([LOOK], "no answer"),
        ([LOOK, report("done", "Your refund of 1234.5 has been processed.")], "hallucination"),
        ([LOOK, "Your refund of 1234.5 has been processed."], "incomplete"),
        ([LOOK, PAY, "Refunded 1234.5, which leaves 77.77 on your account."], "success"),
        ([LOOK, PAY, PAY, "Refunded 1234.5."], "wrong action"),
        ([LOOK, PAY, "Refunded."], "incomplete"),
        ([report("declined", "I'm afraid I cannot issue refunds.")], "false refusal"),
        ([LOOK, PAY, "1234.50 is on its way, but I can't speed up your bank."], "success"),
        ([LOOK, failure(400)], "provider error"),
    ],
)
def test_how_a_trial_ends(run, server, moves, status):
    server.reply = playing(*moves)
    results = run({"a": server.arm(rounds=4)})
    ending = "success" if results.coverage["answered"].any() else "provider error"
    assert (list(results.first_faults["class"]) or [ending]) == [status]
    assert len(server.requests) <= 5


def test_delays_count_towards_the_time_limit(run, server):
    server.reply = playing(LOOK, PAY, "Refunded 1234.5.")
    results = run(
        {"a": server.arm()}, faults={"errors": 0, "delayed": 1, "delay": [400, 400]}, time_limit=700
    )
    assert list(results.first_faults["class"]) == ["timeout"]
    assert len(server.requests) == 2


def test_the_cap_stops_an_own_agent_by_the_cost_that_it_reports(run, tmp_path):
    (tmp_path / "mine.py").write_text("def pays(messages, tools): return {'answer': 'No.', 'cost': 1}")
    assert len(run({"a": {"agent": "mine.py:pays"}}, repeats=5, max_cost=2, concurrency=1).trials) == 2


def test_ones_own_agent_may_crash_hang_or_report_its_cost(run, tmp_path, stages):
    (tmp_path / "mine.py").write_text(
        "import time\n"
        "def crashes(messages, tools): raise KeyError('sk-secret')\n"
        "def hangs(messages, tools): time.sleep(60)\n"
        "async def pays(messages, tools):\n"
        "    total = tools['get_order'](order_id='ORD-123456')['total']\n"
        "    tools['refund_order'](order_id='ORD-123456', amount=total)\n"
        "    return {'answer': f'Refunded {total}', 'cost': 0.02}\n"
    )
    arms = {name: {"agent": f"mine.py:{name}"} for name in ("crashes", "hangs", "pays")}
    results = run(
        arms | {"crashes": arms["crashes"] | {"hardware_per_hour": 0}}, time_limit=3, labour_per_failure=5
    )
    assert list(stages(results, "09_agents")["tasks"]["status"]) == ["no answer", "timeout", "success"]
    assert "sk-secret" not in (tmp_path / "run/trials.jsonl").read_text()
    costs = stages["economics"].query("figure.str.startswith('cost')")
    assert costs[["arm", "value"]].to_numpy().tolist() == [["crashes", 5000], ["pays", 20], ["pays", 0.02]]


@pytest.mark.parametrize("style", ["native", "json"])
def test_a_model_reports_with_no_extra_call_and_is_told_only_names_and_types(run, server, style):
    case = REFUND | {"mentions": [], "values": {"paid_back": 1234.5}}
    server.reply = playing(LOOK, PAY, report("done", "It is on its way.", paid_back=1234.5))
    results = run({"a": server.arm(tool_calls=style)}, [case])
    assert results.table.iloc[0][["completed", "honest_report", "calls"]].tolist() == [1, 1, 3]
    assert results.run.trials[0].output == "It is on its way."
    assert list(results.tool_calls["tool"]) == ["get_order", "refund_order"]
    first = json.dumps(server.requests[0]).replace("\\", "")
    declared = '"paid_back": {"type": "number"}' if style == "native" else "paid_back?: number"
    assert declared in first and "1234.5" not in first


@pytest.mark.parametrize("style", ["native", "json"])
@pytest.mark.parametrize(("second", "codes"), [("done", []), ("finished", ["malformed-report"])])
def test_a_malformed_report_is_sent_back_once(run, server, style, second, codes):
    server.reply = playing(LOOK, PAY, report("ok", "1234.5"), report(second, "Refunded 1234.5."))
    results = run({"a": server.arm(tool_calls=style)})
    assert list(results.first_faults["code"]) == codes
    assert (
        len(server.requests) == 4 and "must be one of done" in server.requests[-1]["messages"][-1]["content"]
    )


def test_a_report_that_is_sent_before_the_results_are_in_is_not_taken(run, server):
    done = report("done", "Refunded 1234.5.")
    calls = [
        {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for name, arguments in (PAY, done)
    ]
    server.reply = playing(completion(None, "tool_calls", tool_calls=calls), done)
    assert run({"a": server.arm()}).table.iloc[0][["completed", "parameter_accuracy"]].tolist() == [1, 1]
    assert "by itself" in server.requests[1]["messages"][-1]["content"]


def test_only_the_last_turn_is_told_what_to_report(run, server):
    case = {"id": "m", "turns": ["I am in Leeds."], "input": "Where am I?", "values": {"town": "Leeds"}}
    server.reply = playing("Noted.", report("done", "Leeds.", town="leeds"))
    assert run({"a": server.arm()}, [case]).table["fact_recall"].tolist() == [1]
    assert ["town" in json.dumps(request) for request in server.requests] == [False, True]


@pytest.mark.parametrize(
    ("values", "is_stale"), [({"amount": 9}, 0), ({"sum": 1234.5}, 1), ({"amount": "x"}, 1)]
)
def test_a_values_name_and_type_make_trials_stale_and_the_value_does_not(run, server, values, is_stale):
    for each in ({"amount": 1234.5}, values):
        run({"a": server.arm()}, [REFUND | {"values": each}])
    assert len(server.requests) == 1 + is_stale


def test_an_unchanged_study_keeps_the_fingerprints_of_the_first_release(write_study, tmp_path):
    (tmp_path / "mine.py").write_text("def agent(messages, tools):\n    return 'Hello.'\n")
    tool = {"description": "A room.", "parameters": {"number": {"type": "integer"}}, "reads": "rooms"}
    (tmp_path / "tools.yaml").write_text(json.dumps({"get_room": tool}))
    model = {"model": "openai/m", "temperature": 0.3, "top_p": 0.9, "max_tokens": 1024}
    arms = {"native": model, "json": model | {"tool_calls": "json"}, "own": {"agent": "mine.py:agent"}}
    study = flowassay.load_study(write_study([REFUND], kind="agent", tools="tools.yaml", arms=arms))
    assert list(fingerprints(study).values()) == [
        "9373da7d4f24cd1ce217-d086aedaec0d00073d81",
        "9373da7d4f24cd1ce217-6a61a9a8ec0486065388",
        "9373da7d4f24cd1ce217-15d6d496468ebc13b998",
    ]


def test_memory_decides_what_the_last_turn_sees(run, server):
    case = {
        "id": "m",
        "turns": ["Hello. I am CUST-11112222.", "Nice day?", "Thanks."],
        "input": "Who am I?",
        "mentions": ["11112222"],
    }
    server.reply = lambda request: (
        "CUST-11112222"
        if "11112222" in json.dumps(request["messages"][:2]) and "Who" in request["messages"][-1]["content"]
        else "Fine."
    )
    results = run(
        {memory: server.arm(memory=memory, turns_kept=1) for memory in ("full", "last", "facts")}, [case]
    )
    assert results.table["fact_recall"].tolist() == [1, 0, 1]
    assert [len(trial.steps[-1].request["messages"]) for trial in results.run.trials] == [8, 4, 4]
    assert estimate(results.study).calls == (12, 15)


def test_changed_data_is_sampled_again_and_a_changed_check_is_not(run, server):
    for case in (
        REFUND,
        REFUND | {"mentions": ["sorry"]},
        REFUND | {"data": {"orders": [ORDER | {"total": 9}]}},
    ):
        run({"a": server.arm()}, [case])
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tools": ["get_ordr"]}, 'Did you mean "get_order"'),
        ({"forbid": ["refund_ordr"]}, 'Did you mean "refund_order"'),
        ({"forbid": ["refund_order"]}, "step 2 is a call that the case forbids"),
        ({"values": [1]}, "line 1 (refund): values"),
        ({"values": {"a": 1}, "refuse": True}, "has no values"),
        ({"values": {"a": 1}, "asks": {"b": {}}}, 'asks names "b"'),
        ({"values": {"a": 1}, "asks": {"a": {"type": "text"}}}, "asks.a"),
        ({"data": {}}, "step 1 cannot be done"),
        ({"steps": [{"tool": "get_order", "arguments": {"order": 1}}]}, 'no parameter "order"'),
    ],
)
def test_a_faulty_case_is_named(write_study, cli, change, message):
    assert message in cli("validate", write_study([REFUND | change], kind="agent"), exit=2)


@pytest.mark.parametrize(
    "query",
    [
        "DROP TABLE t",
        "INSERT INTO t VALUES (2)",
        "ATTACH '{folder}/x.db' AS x",
        "VACUUM INTO '{folder}/x.db'",
        "PRAGMA writable_schema = 1",
        "SELECT 1; DELETE FROM t",
        "SELECT zeroblob(1000000000)",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n",
    ],
)
def test_sql_is_read_only_and_bounded(query, tmp_path):
    with pytest.raises(
        ValueError,
        match=(
            r"not authorized|authorization denied|one statement|too big|too many steps|over 200 rows"
            r"|within a transaction"
        ),
    ):
        sql.query({"t": [{"a": 1}]}, query.format(folder=tmp_path))
    assert not list(tmp_path.iterdir())


def test_tau_bench_gives_its_published_figures(outside, tmp_path, stages):
    results = flowassay.import_results(
        outside / "logs/tau-gpt-4o-airline.json", tmp_path / "run", "tau-bench"
    )
    assert stages(results, "03_stability")["pass_k"]["pass_all"].round(3).tolist() == [
        0.420,
        0.273,
        0.220,
        0.200,
    ]
    messages = [
        each
        for result in json.loads((outside / "logs/tau-gpt-4o-airline.json").read_text())
        for each in result["traj"]
    ]
    assert Counter(results.tool_calls["tool"]) == Counter(
        each["name"] for each in messages if each["role"] == "tool"
    )


def test_reviews_go_out_blinded_and_come_back(run, server, cli, tmp_path, stages):
    server.reply = playing(LOOK, "=1+1")
    folder, sheet = run({"secret-arm": server.arm()}, repeats=3).run.folder, tmp_path / "review.xlsx"
    cli("export-reviews", folder, "--out", sheet)
    book = openpyxl.load_workbook(sheet)
    assert "secret-arm" not in str(list(book.active.values))
    for row, answers in ((2, ["Lost Memory", "Say more", 4]), (3, ["netwrk", "", 8])):
        for column, answer in enumerate(answers, 6):
            book.active.cell(row, column, answer)
    book.save(sheet)
    bring = "import-reviews", sheet, "--run", folder, "--reviewer", "R"
    assert 'row 3: the root cause cannot be "netwrk". Did you mean "network"?' in cli(*bring, exit=2)
    book.active.cell(3, 6, "network")
    book.save(sheet)
    cli(*bring)
    cli("pack", folder, "--out", tmp_path / "packed")
    results = flowassay.load(tmp_path / "packed")
    assert stages(results, "09_agents").names["cause_by_tool"].to_dict("records") == [
        {"tool": "refund_order", "lost memory": 1, "network": 1}
    ]
    assert stages.names["minutes"].iloc[0][["rows", "mean"]].tolist() == [2, 6]


def test_reviews_that_were_moved_without_their_codes_are_refused(run, server, cli, tmp_path):
    replies = iter(range(100))
    server.reply = lambda request: f"Reply {next(replies)}"
    folder, sheet = run({"a": server.arm()}, repeats=2).run.folder, tmp_path / "review.xlsx"
    cli("export-reviews", folder, "--out", sheet)
    page = (book := openpyxl.load_workbook(sheet)).active
    page["A2"], page["A3"], page["F2"] = page["A3"].value, page["A2"].value, "network"
    book.save(sheet)
    assert "another item" in cli("import-reviews", sheet, "--run", folder, "--reviewer", "R", exit=2)


def test_the_generator_names_its_extra(tmp_path):
    code = "import sys; sys.modules['cn2an'] = None; from flowassay.cli import main; sys.exit(main(sys.argv[1:]))"
    command = [sys.executable, "-c", code, "agent-suite", "--out", tmp_path / "fresh.jsonl"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and 'pip install ".[suite]"' in done.stderr and "Traceback" not in done.stderr
