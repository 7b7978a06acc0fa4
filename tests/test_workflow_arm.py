"""A Dify export as an arm, as far as that needs no engine: what is refused, what is reused, and what it would cost."""

import copy
import json

import pytest
import yaml

import flowassay
from apps import asking, chain, code, search, study_of, two_steps
from exports import block, bound, condition, dify, end, if_else, llm, n8n, start
from flowassay.errors import InputError
from flowassay.estimates import estimate
from flowassay.records import fingerprints
from flowassay.runs.cells import needs_of
from samples import picture

ARM = {"model": "openai/m", "price": {"input": 1, "output": 2}}
ASK = asking("ask", "{{#start.text#}}")
FETCH = block("fetch", "http-request", method="get", url="http://shop.invalid/x")
BLANK = [{"name": "rules", "value_type": "secret", "value": ""}]


@pytest.fixture
def load(tmp_path):
    def loaded(export, arm=ARM, cases=2, **keys):
        return flowassay.load_study(study_of(tmp_path, export, arm, cases, **keys))

    return loaded


def form(*variables):
    return block(
        "start", "start", variables=[{"type": "paragraph", "required": True} | each for each in variables]
    )


def both_outputs():
    return dify(
        [start(text="paragraph"), ASK, block("end", "end", outputs=bound(a="ask.text", b="start.text"))],
        "start ask end",
    )


@pytest.mark.parametrize(
    ("export", "keys", "message"),
    [
        (
            chain(ASK, first=start(text="paragraph", more="paragraph")),
            {},
            "say with input which variable.*text, more",
        ),
        (chain(ASK), {"input": "txet"}, 'no variable "txet". Did you mean "text"'),
        (chain(ASK), {"inputs": {"text": "{{tone}}"}}, 'the cases have no column "tone"'),
        (chain(ASK), {"inputs": {"text": "fixed"}}, "no case would reach it"),
        (
            chain(ASK, first=form({"variable": "text"}, {"variable": "n", "type": "number"})),
            {},
            "n is required",
        ),
        (
            chain(ASK, first=form({"variable": "text", "max_length": 1})),
            {},
            'case "c0".*at most 1 characters',
        ),
        (both_outputs(), {}, "say with answer which output to grade: a, b"),
        (both_outputs(), {"answer": "c"}, 'no output "c"'),
        (chain(search(), asking("ask", "{{#search.result#}}")), {}, 'knowledge-retrieval node "Search"'),
        (
            chain(block("get", "tool"), asking("ask", "{{#get.pages#}}")),
            {"fixtures": {"tool": {"Get": "x"}}},
            'output "pages" of "Get"',
        ),
        (chain(FETCH, asking("ask", "{{#fetch.body#}}")), {}, 'the reply to "Fetch"'),
        (chain(block("wait", "human-input"), ASK), {}, 'human-input node "Wait"'),
        (chain(asking("ask", "{{#env.rules#}}"), environment_variables=BLANK), {}, 'the secret "rules"'),
        (chain(ASK), {"fixtures": {"knowlege": {}}}, 'Did you mean "knowledge"'),
        (chain(ASK), {"nodes": {"Aks": "openai/b"}}, 'no node "Aks" calls a model'),
        (chain(ASK), {"model": None}, '"model" is missing.*"Ask"'),
        (chain(ASK), {"fixture": "x.yaml"}, 'Did you mean "fixtures"'),
        (chain(ASK), {"today": "tomorrow"}, "today"),
        (chain(ASK), {"prompt": "app.yml"}, "prompt would not reach"),
        (
            chain(code("echo", "return {'result': x}", x="start.text"), answer="echo.result"),
            {},
            "Leave model out",
        ),
        (n8n([]), {}, "only a Dify export"),
    ],
)
def test_what_is_unclear_or_would_be_made_up_is_refused(load, export, keys, message):
    with pytest.raises(InputError, match=message):
        load(export, ARM | keys)


def test_a_tag_does_not_take_the_place_of_the_input_unnoticed(load):
    export = chain(ASK, first=form({"variable": "text"}, {"variable": "notes", "required": False}))
    with pytest.raises(InputError, match=r'the column "text" would fill.*Write input: text'):
        load(export, cases=[{"text": "long"}])
    assert (
        load(export, ARM | {"input": "text"}, [{"text": "long"}]).arms[0].settings["inputs"]
        == "text: the input"
    )
    assert load(export, cases=[{"text": "q0"}]).arms[0].settings["inputs"] == "text: the input"


def test_files_need_a_variable(load, tmp_path):
    (tmp_path / "a.png").write_bytes(picture())
    with pytest.raises(InputError, match="no variable for them"):
        load(chain(ASK), cases=[{"file": "a.png"}])


def test_other_kinds_of_study_take_no_export(write_study):
    with pytest.raises(InputError, match="only in a text or extraction study"):
        flowassay.load_study(write_study(arms={"a": {"workflow": "app.yml"} | ARM}))


def test_a_call_that_nothing_reads_needs_no_fixture(load):
    assert load(chain(ASK, FETCH, answer="ask.text")).arms[0].nodes.keys() == {"Ask"}


def test_only_what_can_change_an_answer_samples_again(load, tmp_path):
    export = chain(
        search(),
        asking("ask", "{{#search.result#}} {{#start.tone#}}"),
        first=start(text="paragraph", tone="paragraph"),
    )
    cases = [{"tone": "dry", "team": "x"}, {"tone": "Dry", "team": "x"}]
    (tmp_path / "held.yaml").write_text("knowledge: {Search: [one]}")

    def prints(export=export, cases=cases, **keys):
        study = load(export, ARM | {"fixtures": "held.yaml"} | keys, cases)
        return [fingerprints(study)[case.id, "app"] for case in study.cases]

    first, moved, edited = prints(), copy.deepcopy(export), copy.deepcopy(export)
    graph = moved["workflow"]["graph"]
    for node in graph["nodes"]:
        node |= {"position": {"x": 5, "y": 9}, "selected": True, "height": 90}
        node["data"] |= {"selected": True, "desc": "a remark", "_connectedSourceHandleIds": ["source"]}
    graph["nodes"] = [
        {"id": "note", "type": "custom-note", "data": {"type": "", "text": "hi"}},
        *graph["nodes"][::-1],
    ]
    graph["viewport"], moved["app"]["name"] = {"zoom": 2}, "renamed"
    (tmp_path / "app (1).yml").write_text(yaml.safe_dump(moved))
    assert prints(workflow="app (1).yml", price={"input": 5, "output": 5}, api_key_env="OTHER") == first
    assert prints(cases=[each | {"team": "y"} for each in cases]) == first

    other_column = prints(cases=[cases[0], cases[0]])
    assert (other_column[0], other_column[1] != first[1]) == (first[0], True)
    edited["workflow"]["graph"]["nodes"][2]["data"]["prompt_template"][0]["text"] += "!"
    changes = [
        prints(edited),
        prints(temperature=0),
        prints(nodes={"Ask": "openai/b"}),
        prints(today="2030-01-01"),
    ]
    (tmp_path / "held.yaml").write_text("knowledge: {Search: [two]}")
    assert all(set(each).isdisjoint(first) for each in [*changes, prints()])


def test_parameters_come_from_the_named_node_the_arm_the_study_and_the_export(load):
    export = two_steps(
        temperature=0.7, top_p=0.5, max_new_tokens=40, seed=3, api_base="http://x.invalid", stop=[]
    )
    own = {"api_base": "http://127.0.0.1:1/v1", "api_key_env": "OURS", "top_p": None, "params": {"seed": 4}}
    arm = load(export, ARM | own | {"max_tokens": 9, "nodes": {"Check": "openai/big"}}, temperature=0.1).arms[
        0
    ]
    draft, check = arm.nodes["Draft"], arm.nodes["Check"]
    assert draft.params == {"temperature": 0.1, "max_tokens": 9, "seed": 4}
    assert (check.params, check.api_base, check.api_key_env) == (
        {"temperature": 0.1, "max_tokens": 9},
        None,
        None,
    )
    assert arm.description["not sent"] == "api_base"
    arm = load(export, ARM | {"nodes": {"Check": {"temperature": 0}}}).arms[0]
    assert arm.nodes["Draft"].params == {"temperature": 0.7, "top_p": 0.5, "max_tokens": 40, "seed": 3}
    assert (arm.nodes["Check"].name, arm.nodes["Check"].params) == ("openai/m", {"temperature": 0})


def test_an_estimate_counts_the_nodes_that_must_and_may_run(load):
    nodes = [
        start(text="paragraph"),
        ASK,
        if_else("long", condition("ask.text", "empty")),
        llm("again", "x"),
        end("ask.text"),
    ]
    export = dify(nodes, "start ask long:true again end", "long:false end")
    plan = estimate(load(export, ARM | {"max_tokens": 10}, 5))
    assert (plan.calls, plan.arms[0].output_tokens) == ((5, 10), (5, 100))
    assert 0 < plan.cost.low < plan.cost.high
    assert estimate(load(export, ARM | {"repairs": 1}, 5)).calls == (5, 20)
    assert estimate(load(export, ARM | {"review": ARM}, 5)).calls == (10, 15)


def test_a_dry_run_counts_one_branch_and_a_column_at_its_own_length(load):
    branches = [llm(name, "{{#start.text#}} in {{#start.lang#}}") for name in ("left", "right")]
    first = start(text="paragraph", lang="text-input")
    nodes = [first, if_else("gate", condition("start.lang", "empty")), *branches, end("left.text")]
    export = dify(nodes, "start gate:true left end", "gate:false right end")
    plan = estimate(load(export, ARM, [{"lang": "French"}] * 3))
    assert plan.calls == (3, 3) and plan.arms[0].input_tokens.high < 200


def test_without_the_engine_a_run_stops_before_any_arm_calls(tmp_path, cli, server, monkeypatch):
    monkeypatch.setenv("FLOWASSAY_ENGINES", str(tmp_path / "none"))
    study = study_of(tmp_path, chain(ASK), server.arm(), arms={"bare": server.arm()})
    assert "calls needed: 4" in cli("run", study, "--run", tmp_path / "run", "--dry-run")
    assert "flowassay engine install dify" in cli("run", study, "--run", tmp_path / "run", exit=2)
    assert not server.requests


def chat(kind="string", source="sys.query", **more):
    item = {
        "variable_selector": ["conversation", "note"],
        "operation": "over-write",
        "input_type": "variable",
    }
    keep = block("keep", "assigner", version="2", items=[item | {"value": source.split(".")}])
    nodes = [start(), keep, asking("ask", "{{#sys.query#}}"), block("say", "answer", answer="{{#ask.text#}}")]
    variables = [{"name": "note", "value_type": kind, "value": ""}]
    return dify(nodes, "start keep ask say", mode="advanced-chat", conversation_variables=variables, **more)


def said_by(*roles):
    return [{"messages": [{"role": role, "content": "hi"} for role in roles]}]


@pytest.mark.parametrize(
    ("export", "cases", "message"),
    [
        (chat(), said_by("user", "assistant"), 'do not say what the conversation variable "note" holds'),
        (chat(), said_by("system"), "only pairs.*by system"),
        (chat("array[file]", "sys.files"), [{}, {"follows": "c0"}], '"note" between them, as it holds files'),
        (
            chat(source="env.rules", environment_variables=[BLANK[0] | {"value": "open sesame"}]),
            [{}, {"follows": "c0"}],
            "could hold a secret",
        ),
    ],
)
def test_a_conversation_that_cannot_be_carried_is_refused(load, export, cases, message):
    with pytest.raises(InputError, match=message):
        load(export, cases=cases)


def test_a_workflow_is_given_a_stand_in_and_no_variable_of_the_environment(load):
    export = chain(ASK, first=start(text="paragraph", api_key="paragraph"), environment_variables=BLANK)
    given = ARM | {"inputs": {"api_key": "stand-in"}}
    assert load(export, given | {"fixtures": {"env": {"rules": "stand-in"}}})
    with pytest.raises(InputError, match=r"fixtures: \$\{RULES\} is not filled in"):
        load(export, given | {"fixtures": {"env": {"rules": "Bearer ${RULES}"}}})
    for value in ("${KEY}", "abc123"):
        with pytest.raises(InputError, match="write stand-in as the value"):
            load(export, ARM | {"inputs": {"api_key": value}})


@pytest.mark.parametrize(
    ("cell", "message"),
    [("", r"Write \[\] for a search that finds nothing"), ([{"body": "x"}], 'case "c0".*has no content')],
)
def test_each_cases_passages_are_checked(load, cell, message):
    export = chain(search(), asking("ask", "{{#search.result#}}"))
    with pytest.raises(InputError, match=message):
        load(
            export,
            ARM | {"fixtures": {"knowledge": {"Search": "{{found}}"}}},
            [{"found": cell}, {"found": "x"}],
        )


def test_a_file_that_a_fixture_names_must_be_there(load):
    with pytest.raises(InputError, match=r"http.*bill\.pdf"):
        load(chain(FETCH, ASK), ARM | {"fixtures": {"http": {"http://shop.invalid/x": {"file": "bill.pdf"}}}})


def test_a_bare_model_is_not_compared_on_files_that_it_cannot_be_sent(load, tmp_path):
    (tmp_path / "a.txt").write_text("x")
    study = load(
        chain(ASK, first=start(text="paragraph", note="file")), cases=[{"file": "a.txt"}], arms={"raw": ARM}
    )
    with pytest.raises(InputError, match=r'"raw".*only PDFs and images'):
        needs_of(study, None)


def test_a_conversation_variables_first_value_must_be_of_its_type(load):
    with pytest.raises(InputError, match='"note" is of the type array'):
        load(chat("array[string]"), ARM | {"fixtures": {"conversation": {"note": "hi"}}})


def test_a_task_for_generated_workflows_has_its_passages_checked_too(tmp_path):
    fixtures = {"knowledge": {"Manual": [{"text": "x"}]}}
    task = {
        "id": "t",
        "input": "Answer.",
        "fixtures": fixtures,
        "tests": [{"name": "a", "outputs": {"a": 1}}],
    }
    (tmp_path / "tasks.json").write_text(json.dumps([task]))
    (tmp_path / "study.yaml").write_text("{kind: workflow, platform: dify, cases: tasks.json}")
    with pytest.raises(InputError, match="has no content"):
        flowassay.load_study(tmp_path / "study.yaml")
