import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowassay import load
from flowassay.analysis.ranking import leaderboard
from test_static_checks import damaged
from workflows import assess, case, codes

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
    }
)


def test_a_sound_answer_has_no_finding():
    assert assess(ANSWER, TASK, "chat2workflow").findings == []


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ('["brief", [', '["result", [', "wrong-outputs"),
        ('"pages"', '"length"', "wrong-inputs"),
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
