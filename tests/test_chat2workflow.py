import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clones import PROMPT, answer, reply, write_clone, write_study
from exports import errors
from flowassay import load
from flowassay.analysis.ranking import leaderboard
from scripted import failure
from test_static_checks import damaged
from workflows import assess, case, codes, scorer

ANSWER = {
    "nodes_info": [
        {"id": id, "type": type, "param": param}
        for id, type, param in [
            ("1", "start", {"variables": [["scans", "array[file]"], ["pages", "number"]]}),
            ("2", "iteration", {"iterator_selector": ["scans", "1"], "output_selector": ["text", "2-2"]}),
            ("2-1", "iteration-start", {}),
            ("2-2", "document-extractor", {"variable_selector": ["item", "2"]}),
            ("3", "if-else", {"cases": [[None, [[["pages", "1"], ">", "5"]]]]}),
            ("4", "llm", {"system": "", "user": "Shorten {{#'2'.output#}}"}),
            ("5", "llm", {"system": "", "user": "Expand {{#2.output#}}"}),
            ("6", "variable-aggregator", {"variables": [["text", "4"], ["text", "5"]]}),
            ("7", "markdown-exporter", {"target_type": "pdf", "md_text": "{{#6.output#}}"}),
            ("8", "end", {"outputs": [["brief", ["files", "7"]]]}),
        ]
    ],
    "edges": [
        ["1", 0, "2"],
        ["2-1", 0, "2-2"],
        ["2", 0, "3"],
        ["3", 0, "4"],
        ["3", 1, "5"],
        ["4", 0, "6"],
        ["5", 0, "6"],
        ["6", 0, "7"],
        ["7", 0, "8"],
    ],
}
TASK = case(
    interface={
        "inputs": ["scans", "pages"],
        "outputs": [["brief"]],
        "node_types": ["llm"],
        "files": {"brief": ".pdf"},
        "samples": [{"scans": [{"mime_type": "document/txt", "value": "a.txt"}], "pages": 7}],
    }
)


def test_a_sound_answer_has_no_finding():
    assert assess(ANSWER, TASK, "chat2workflow").findings == []


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ('["brief", [', '["result", [', "wrong-outputs"),
        ('"pages"', '"length"', "wrong-inputs"),
        ('["scans", "array[file]"]', '["scans", "file"]', "input-type"),
        ('["pages", "number"]', '["pages", "string"]', "input-type"),
        ('">", "5"', '">", 5', "parameter-type"),
        ('"pdf"', '"docx"', "wrong-file-type"),
        ('["files", "7"]', '["output", "6"]', "wrong-file-type"),
        ('"llm"', '"gpt"', "missing-node-type"),
        ('"pdf"', '"xlsx"', "unknown-enum-value"),
        ('">", "5"', '">=", "5"', "unknown-operator"),
        ('">", "5"', '"contains", "5"', "operator-type"),
        ('">", "5"', '">", "many"', "value-type"),
        ('["item", "2"]', '["index", "2"]', "reference-type"),
        ("#2.output#", "#2-2.text#", "out-of-scope"),
        ("#2.output#", "#4.text#", "not-upstream"),
        ('["3", 1, "5"]', '["3", 2, "5"]', "unknown-branch"),
        ('["2", 0, "3"]', '["2-2", 0, "3"]', "illegal-edge"),
        ('["1", 0, "2"]', '["1", "2"]', "wrong-shape"),
    ],
)
def test_defects(old, new, code):
    assert code in codes(assess(json.dumps(ANSWER).replace(old, new), TASK, "chat2workflow"), "error")


@pytest.mark.parametrize(
    ("imports", "severity"),
    [("import pandas", "error"), ("try:\n\timport pandas\nexcept Exception:\n\tpass", "warning")],
)
def test_an_answer_cannot_add_a_package_to_the_sandbox(imports, severity):
    code = {"variables": [], "outputs": [], "code": f"{imports}\ndef main():\n\treturn {{}}"}
    answer = {
        "nodes_info": [*ANSWER["nodes_info"], {"id": "9", "type": "code", "param": code}],
        "edges": [*ANSWER["edges"], ["1", 0, "9"]],
    }
    assert "script-sandbox" in codes(assess(answer, TASK, "chat2workflow"), severity)


def test_findings_speak_of_what_the_answer_wrote():
    answer = json.dumps(ANSWER).replace('["3", 1, "5"]', '["1", 0, "5"]').replace("#6.output#", "#2-2.txet#")
    messages = {
        each.code: (each.node, each.message) for each in assess(answer, TASK, "chat2workflow").findings
    }
    assert messages["unwired-branch"] == ("3", 'The branch "1" of "3" leads nowhere.')
    assert messages["unknown-variable"] == (
        "7",
        'In md_text it reads "2-2.txet", but document-extractor has no output "txet".',
    )


def test_the_conversion_is_a_sound_dify_export_with_the_same_ids():
    export = scorer("chat2workflow").platform.check(ANSWER).workflow.settings["export"]
    assert not errors(export)
    nodes = {node["id"]: node for node in export["workflow"]["graph"]["nodes"]}
    assert list(nodes) == [node["id"] for node in ANSWER["nodes_info"]]
    assert (nodes["2-2"]["parentId"], nodes["7"]["data"]["type"]) == ("2", "tool")


@settings(max_examples=200)
@given(st.data())
def test_no_damage_crashes_the_scorer(data):
    assessment = assess(damaged(data, ANSWER), TASK, "chat2workflow")
    assert assessment.metrics["executable"] == (not codes(assessment, "error"))


PUBLISHED = {
    "claude_sonnet4d5": (57, 128), "deepseek_v3d2": (29, 65), "glm_4d7": (54, 108), "gpt_5d1": (33, 77),
    "gpt_5d2": (55, 121), "k2_thinking": (46, 81), "qwen3_14B": (23, 38), "qwen3_235B_A22B": (36, 61),
    "qwen3_8B": (13, 18), "qwen3_coder_480B_A35B_instruct": (33, 39),
}  # fmt: skip


def test_import_matches_the_recorded_outcomes(outside, cli, tmp_path):
    cli("import", outside / "chat2workflow", "--format", "chat2workflow", "--run", tmp_path)
    results = load(tmp_path)
    board = leaderboard(results.scores, results.group("main")).set_index(["metric", "arm"])
    assert len(results.trials) == 790
    assert set(board["clusters"]) == {27}
    for arm, (passed, resolved) in PUBLISHED.items():
        assert board.loc[("recorded_pass", arm), "mean"] == pytest.approx(passed / 79)
        assert board.loc[("recorded_resolve", arm), "mean"] == pytest.approx(resolved / 237)


def test_outcomes_do_not_reach_the_scorer_and_keys_do_not_reach_the_run(outside, cli, tmp_path):
    clone = tmp_path / "clone"
    shutil.copytree(outside / "chat2workflow/dataset", clone / "dataset")
    (clone / "experiment_run_example").mkdir()
    answers = json.loads((outside / "chat2workflow/experiment_run_example/gpt_5d1.json").read_text())
    flipped = [
        each | {"valid": not each["valid"], "test1": True, "api_key": "app-SECRET"} for each in answers
    ]
    for name, content in {"real": answers, "flipped": flipped}.items():
        (clone / f"experiment_run_example/{name}.json").write_text(json.dumps(content))
    cli("import", clone, "--format", "chat2workflow", "--run", tmp_path / "run")
    scores = load(tmp_path / "run").scores.pivot_table("value", "case", ["metric", "arm"])
    assert scores["executable", "real"].equals(scores["executable", "flipped"])
    assert "SECRET" not in (tmp_path / "run/trials.jsonl").read_text()


TAGS_IN_A_PROMPT = json.dumps(ANSWER, indent=1).replace("Shorten", "Use <workflow>{a}</workflow> on")


@pytest.mark.parametrize(
    "recorded",
    [json.dumps(ANSWER), TAGS_IN_A_PROMPT, json.dumps(ANSWER)[:-1], '{"nodes_info": [], "edges": []}'],
)
@pytest.mark.parametrize(
    "wrap",
    [
        reply,
        lambda text: reply(f"```json\n{text}\n```") + ' It is in <workflow></workflow> tags, "as asked".',
        lambda text: f"<think>{reply(answer())}</think>{reply(text)}",
        lambda text: f"{reply(text)}\nThe final, corrected version would be:\n```json\n{answer()}\n```",
    ],
    ids=["plain", "fenced", "draft in the reasoning", "more after the tags"],
)
def test_a_reply_is_read_as_its_recorded_workflow_is(recorded, wrap):
    whole, alone = (assess(text, TASK, "chat2workflow") for text in (wrap(recorded), recorded))
    assert (whole.metrics["executable"], codes(whole)) == (alone.metrics["executable"], codes(alone))


def test_a_draft_in_reasoning_that_never_ends_is_no_answer():
    assert codes(assess(f"<think>{reply(json.dumps(ANSWER))}", TASK, "chat2workflow")) == {"no-json"}


def test_every_recorded_answer_is_read_alike_within_its_reply(outside):
    find = scorer("chat2workflow").platform.find
    for file in (outside / "chat2workflow/experiment_run_example").glob("*.json"):
        for each in filter(lambda each: each["workflow"], json.loads(file.read_text())):
            tags = ("node_selection", "design_principle", "workflow")
            whole = find("\n\n".join(f"<{tag}>\n{each[tag]}\n</{tag}>" for tag in tags))
            alone = find(each["workflow"])
            assert (whole.value, whole.problem) == (alone.value, alone.problem)


@pytest.fixture
def clone(tmp_path, server):
    server.reply = lambda request: reply(answer())
    return write_clone(tmp_path / "clone", {"old": answer(output=("text", "9"))})


@pytest.mark.parametrize("steps", ["import run", "run import", "import run import run"])
def test_a_new_model_stands_beside_the_recorded_ones(clone, server, cli, tmp_path, steps):
    study, run = write_study(tmp_path, {"new": server.arm()}, repeats=2), tmp_path / "run"
    commands = {"import": (clone, "--format", "chat2workflow"), "run": (study,)}
    for step in steps.split():
        cli(step, *commands[step], "--run", run)
    assert len(server.requests) == 32
    later = next(each for each in server.requests if len(each["messages"]) > 2)
    assert [each["content"] for each in later["messages"][::2]] == [PROMPT, reply(answer())]
    assert (later["temperature"], later["max_tokens"], later.get("top_p")) == (0.7, 32768, None)
    means = load(run).scores.pivot_table("value", "metric", "arm")
    assert means.loc["executable"].to_dict() == {"new": 1, "old": 0}
    assert means.loc["recorded_resolve"].dropna().to_dict() == {"old": 1 / 3}
    said = cli("run", study, "--run", run)
    assert "Ship new" in said
    assert "not the resolve rate" in said


def test_a_subset_stays_one_after_an_import_and_can_be_widened(clone, server, cli, tmp_path):
    run = tmp_path / "run"
    cli("run", write_study(tmp_path, {"new": server.arm()}, subset={"size": 4}), "--run", run)
    cli("import", clone, "--format", "chat2workflow", "--run", run)
    assert load(run).trials["arm"].value_counts().to_dict() == {"new": 4, "old": 4}
    cli("run", write_study(tmp_path, {"new": server.arm()}), "--run", run)
    assert load(run).trials["arm"].value_counts().to_dict() == {"new": 16, "old": 16}
    assert len(server.requests) == 16


@pytest.mark.parametrize(
    ("keys", "sent"),
    [
        ({}, {}),
        ({"temperature": 0.7}, None),
        ({"params": {"max_completion_tokens": 900}}, {"max_completion_tokens": 900}),
    ],
)
def test_a_model_may_refuse_the_benchmarks_parameters_but_not_the_users(
    clone, server, cli, tmp_path, keys, sent
):
    def fussy(request):
        refused = next((name for name in ("temperature", "max_tokens") if name in request), None)
        return failure(400, f"Unsupported value for '{refused}'.") if refused else reply(answer())

    server.reply = fussy
    cli(
        "run",
        write_study(tmp_path, {"new": server.arm(**keys)}),
        "--run",
        tmp_path / "run",
        exit=sent is None,
    )
    if sent is not None:
        assert {key: value for key, value in server.requests[-1].items() if "tokens" in key} == sent


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"metric": "recorded_resolve"}, "no sampled arm has"),
        ({"require": {"recorded_pass": 0.5}}, "no sampled arm has"),
        ({"weights": {"logic": 1}}, "takes no weights"),
        ({"cases": "."}, "not in a Chat2Workflow clone"),
    ],
)
def test_bad_studies_of_the_benchmark_are_refused(clone, server, cli, tmp_path, keys, words):
    assert words in cli("validate", write_study(tmp_path, {"new": server.arm()}, **keys), exit=2)
