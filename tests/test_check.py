"""`flowassay check` on files, and studies that ask for Dify or n8n workflows."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import flowassay
from exports import block, dify, end, llm, n8n, start, step
from flowassay.cli import main
from flowassay.platforms.catalogue import bundled
from flowassay.platforms.table import PLATFORMS, own_platform, platform_for
from test_chat2workflow import ANSWER
from workflows import suite

CATALOGUE = Path(flowassay.__file__).with_name("platforms") / "reference/catalogue.yaml"
GOOD = dify([start(name="paragraph"), llm("ask", "{{#start.name#}}"), end("ask.text")], "start ask end")
BAD = json.loads(json.dumps(GOOD).replace("#start.name#", "#start.nmae#").replace('"Ask"', '"起草"'))
FLOW = n8n([step("a")], "go a")


@pytest.fixture(autouse=True)
def no_engines(monkeypatch, tmp_path):
    monkeypatch.setenv("FLOWASSAY_ENGINES", str(tmp_path / "no engines"))


def write(path, content):
    text = json.dumps(content) if path.suffix == ".json" else yaml.safe_dump(content, allow_unicode=True)
    path.write_text(text, encoding="utf-8")
    return path


def test_each_platform_is_recognized(tmp_path):
    files = {
        "dify": GOOD,
        "n8n": FLOW,
        "chat2workflow": ANSWER,
        "reference": suite().cases[0].expected["reference"],
    }
    for platform, content in files.items():
        for suffix in (".json", ".yml"):
            checked = flowassay.check_file(write(tmp_path / f"flow{suffix}", content))
            assert (checked.platform, checked.findings) == (platform, [])


def test_a_finding_names_the_file_the_title_the_rule_the_cause_and_the_fix(cli, tmp_path):
    path = write(tmp_path / "bad.yml", BAD)
    printed = cli("check", path, write(tmp_path / "good.yml", GOOD), exit=1)
    assert f'{path}: 起草: error [unknown-variable] In the prompt it reads "Start.nmae"' in printed
    assert 'fix: Did you mean "name"?' in printed and "Files: 2; errors: 1" in printed
    [row] = json.loads(cli("check", path, "--json", exit=1))
    assert (row["file"], row["node"], row["code"], row["severity"]) == (
        str(path),
        "起草",
        "unknown-variable",
        "error",
    )


def test_a_plugin_in_an_export_is_a_warning(cli, tmp_path):
    plugin = dify([start(), block("odd", "acme-ocr"), end("odd.pages")], "start odd end")
    community = n8n([step("a", "n8n-nodes-acme.ocr"), step("b")], "go a:3 b")
    paths = write(tmp_path / "a.yml", plugin), write(tmp_path / "b.json", community)
    assert "errors: 0; warnings: 2" in cli("check", *paths)
    cli("check", *paths, "--strict", exit=1)


def test_folders_lists_and_wrappers(cli, tmp_path):
    write(tmp_path / "package.json", {"name": "not a workflow"})
    write(tmp_path / "api.json", {"data": [FLOW | {"name": "one"}, n8n([], "go gone") | {"name": "two"}]})
    write(tmp_path / "template.json", {"workflow": FLOW})
    printed = cli("check", tmp_path, exit=1)
    assert "api.json: two / go: error [dangling-edge]" in printed and "Files: 2; errors: 1" in printed


def test_files_that_are_no_workflow_are_counted(cli, tmp_path):
    write(tmp_path / "package.json", {"name": "not a workflow"})
    write(tmp_path / "compose.yml", {"services": {}})
    write(tmp_path / "app.yml", GOOD)
    assert cli("check", tmp_path).endswith("Files skipped, as they are no workflow: 2.\n")


def test_an_export_wrapped_as_text_is_read(cli, tmp_path):
    def wrapped(text):
        return write(tmp_path / "api.json", {"data": text})

    assert "no findings (dify)" in cli("check", wrapped(yaml.safe_dump(GOOD)))
    assert "no findings (n8n)" in cli("check", wrapped(json.dumps(FLOW)))
    assert "[unknown-variable]" in cli("check", wrapped(yaml.safe_dump(BAD)), exit=1)
    assert "In the wrapped export, line" in cli("check", wrapped(yaml.safe_dump(GOOD) + "  - ]"), exit=1)
    assert "which has no workflow" in cli("check", wrapped("app: {mode: chat}\nkind: app"), exit=2)
    assert "not a workflow" in cli("check", wrapped("hello"), exit=2)


def test_what_was_left_out_is_said_once_and_stays_out_of_the_json(cli, capsys, tmp_path):
    paths = write(tmp_path / "a.json", FLOW), write(tmp_path / "b.json", FLOW)
    assert cli("check", *paths).count("flowassay engine install n8n") == 1
    assert "engine install" not in cli("check", write(tmp_path / "c.yml", GOOD))
    assert main(["check", str(paths[0]), "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out) == [] and "were not checked" in printed.err


def test_a_catalogue_of_ones_own(cli, tmp_path):
    reference = suite().cases[0].expected["reference"]
    kind = reference["nodes"][-1]["type"]
    (tmp_path / "mine.yaml").write_text(CATALOGUE.read_text().replace(f"\n  {kind}:", "\n  ours:"))
    path = write(tmp_path / "flow.json", reference)
    assert "unknown-node-type" in cli("check", path, "--catalogue", tmp_path / "mine.yaml", exit=1)


def test_a_broken_catalogue_is_named_once(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text(CATALOGUE.read_text().replace("service: email", "service: ''"))
    paths = write(tmp_path / "a.json", FLOW), write(tmp_path / "b.json", FLOW)
    printed = cli("check", *paths, "--catalogue", tmp_path / "mine.yaml", exit=2)
    assert printed.count('the key "service" is missing') == 1 and "mine.yaml: nodes." in printed


@pytest.mark.parametrize("name", PLATFORMS)
def test_a_copy_of_a_bundled_catalogue_is_accepted(name):
    assert own_platform(CATALOGUE.parents[1] / name / "catalogue.yaml").catalogue == bundled(name)


def test_findings_come_in_the_files_order_in_every_process(tmp_path):
    names = ["one", "two", "three", "four", "five", "six"]
    trigger = {"id": "form", "type": "webhook", "params": {"path": "/a", "fields": dict.fromkeys(names, "?")}}
    write(tmp_path / "a.json", {"nodes": [trigger], "edges": []})
    chain = [f"s{number}" for number in range(12)]
    write(tmp_path / "b.json", n8n(list(map(step, chain + names)), " ".join(["go", *chain])))
    for seed in "12":
        command = [sys.executable, "-m", "flowassay", "check", tmp_path, "--json"]
        rows = json.loads(
            subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONHASHSEED": seed}).stdout
        )
        assert [row["node"] for row in rows if row["code"] == "orphan-node"] == names
        assert [row["message"].split()[0] for row in rows if row["code"] == "unknown-enum-value"] == [
            f"fields.{name}" for name in names
        ]


def test_checking_imports_no_engine_and_no_heavy_library(tmp_path):
    heavy = {
        "quickjs",
        "tree_sitter",
        "networkx",
        "jsonschema",
        "referencing",
        "jinja2",
        "flowassay.platforms.testing",
    }
    code = f"import sys, flowassay; assert flowassay.check_file(sys.argv[1]).ok; print(*{heavy} & sys.modules.keys())"
    command = [sys.executable, "-c", code, write(tmp_path / "a.yml", GOOD)]
    assert subprocess.check_output(command, text=True).split() == []


BOMB = (
    "a0: &a0 [x, x]\n"
    + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
    + "nodes: *a59"
)


@pytest.mark.parametrize(
    ("name", "text", "exit", "said"),
    [
        ("cut.json", json.dumps(FLOW)[:-9], 1, "line 1, column"),
        ("cut.yml", yaml.safe_dump(GOOD) + "  - ]", 1, "invalid YAML"),
        ("answer.md", f"Here it is:\n```json\n{json.dumps(FLOW)}\n```", 0, "no findings (n8n)"),
        ("empty.json", "", 2, "the file is empty"),
        ("other.json", '{"name": "x"}', 2, "not a workflow"),
        ("chat.yml", "app: {mode: agent-chat}\nkind: app", 2, "which has no workflow"),
        ("bomb.yml", BOMB, 2, "expands to more than"),
        ("deep.yml", "nodes: " + "[" * 200_000, 2, "nested more than"),
        ("deep.json", '{"nodes": ' + "[" * 200_000, 2, "nested more than"),
        ("sets.yml", "nodes: !!set {a, b}\nedges: !!binary aGk=", 1, "wrong-shape"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_broken_is_exit_1_and_unusable_is_exit_2(cli, tmp_path, name, text, exit, said):
    (tmp_path / name).write_text(text)
    printed = cli("check", tmp_path / name, exit=exit)
    assert name in printed and said in printed


def test_titles_stay_text(tmp_path):
    hostile = json.loads(json.dumps(BAD).replace("\\u8d77\\u8349", "<script>\\u001b[2J\\n"))
    checked = flowassay.check_file(write(tmp_path / "a.json", hostile))
    assert "\x1b" not in str(checked) and len(str(checked).splitlines()) == 2
    assert "<svg" in checked._repr_html_() and "<script>" not in checked._repr_html_()


@pytest.mark.parametrize("platform", ["dify", "n8n"])
def test_a_study_asks_for_a_platforms_workflows(cli, server, write_study, tmp_path, platform):
    example = bundled(platform).examples["simple"].workflow
    invented = json.dumps(example).replace('"llm"', '"gpt"').replace("httpRequest", "fetchUrl")
    sound = f"```yaml\n{yaml.safe_dump(example)}```" if platform == "dify" else json.dumps(example)
    server.reply = lambda request: (
        sound if request["model"] == "good" or len(request["messages"]) > 2 else invented
    )
    arms = {"good": server.arm("good"), "bad": server.arm("bad"), "repaired": server.arm("bad", repairs=1)}
    cli("run", write_study(platform=platform, arms=arms, repeats=1), "--run", tmp_path / "run")
    run = flowassay.load(tmp_path / "run")
    assert run.table.groupby("arm")["executable"].mean().to_dict() == {"good": 1, "bad": 0, "repaired": 1}
    assert set(run.findings["code"]) == {"unknown-node-type"}
    assert f"{bundled(platform).name} export" in server.requests[0]["messages"][0]["content"]
    assert "<svg" in run.draw("c0", "bad").svg


def test_real_exports_show_their_known_defects_and_no_other_error(outside):
    codes = {
        "unreachable_node": {"unreachable-node", "orphan-node"},
        "reference_not_upstream": {"not-upstream"},
        "reference_to_missing_node": {"unknown-variable"},
    }
    with (outside / "SOURCES.tsv").open(encoding="utf-8") as file:
        rows = [
            row for row in csv.DictReader(file, delimiter="\t") if row["file"].startswith(("dify/", "n8n/"))
        ]
    assert len(rows) > 50
    for row in rows:
        checked = flowassay.check_file(outside / row["file"])
        assert row["known_defects"] or checked.ok, str(checked)
        for defect in row["known_defects"].split():
            assert codes[defect] & {each.code for each in checked.findings}, row["file"]


@pytest.mark.parametrize("platform", ["dify", "n8n"])
def test_the_prompts_example_is_sound(platform):
    assert platform_for(bundled(platform)).check(bundled(platform).examples["simple"].workflow).findings == []
