from collections import Counter

import pytest

from flowassay.errors import InputError
from flowassay.kinds.table import load_study
from workflows import STUDY, flow, node


def arm(**keys):
    return {"arms": {"a": {"model": "openai/m", **keys}}}


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"repeat": 2}, 'unknown key "repeat". Did you mean "repeats"?'),
        (arm(temprature=1), 'unknown key "temprature" in arms.a. Did you mean "temperature"?'),
        (arm(review={"modle": "x"}), 'unknown key "modle" in arms.a.review. Did you mean "model"?'),
        ({"arms": {"a": {}}}, 'arms.a: the key "model" is missing'),
        ({"repeats": 0}, "repeats must be at least 1, not 0"),
        (arm(top_p="high"), 'arms.a.top_p must be a number, not "high"'),
        ({"kind": "workflows"}, 'Did you mean "workflow"?'),
        ({"compare": [["a", "b"]]}, 'compare names "b", which is no arm'),
        ({"weights": {"logik": 1}}, 'Did you mean "logic"?'),
        (arm(examples="complx"), 'Did you mean "complex"?'),
        (arm(parts=["task", "API"]), 'Did you mean "api"?'),
        (arm(params={"n": 3}), 'params cannot set "n"'),
        (arm(api_base="localhost:11434"), "must be a URL"),
        ({"prompt": "nowhere.md"}, "nowhere.md: cannot read the file"),
    ],
)
def test_errors_name_the_key(write_study, cli, keys, complaint):
    assert complaint in cli("validate", write_study(**keys), exit=2)


@pytest.mark.parametrize(
    "keys",
    [
        arm(api_key="sk-hunter2"),
        arm(api_key_env="sk-hunter2"),
        arm(api_base="https://me:sk-hunter2@host.example"),
        arm(params={"extra_headers": {"Authorization": "Bearer sk-hunter2"}}),
    ],
)
def test_a_key_in_the_study_is_refused_without_being_shown(write_study, cli, keys):
    assert "hunter2" not in cli("validate", write_study(**keys), exit=2)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "the file is empty"),
        ("kind: [", "line 1: invalid YAML"),
        ("kind: workflow\narms:\n  a: {}\n  a: {}", 'line 4: the key "a" appears twice'),
        pytest.param("[" * 5000, "nested more than", id="deep"),
        pytest.param(
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)),
            "expands to more",
            id="bomb",
        ),
    ],
)
def test_unusable_yaml(tmp_path, cli, text, complaint):
    (tmp_path / "study.yaml").write_text(text)
    assert complaint in cli("validate", tmp_path / "study.yaml", exit=2)


def test_defaults_and_overrides(write_study):
    arms = {4.10: {"model": "x"}, "b": {"model": "y", "top_p": None, "params": {"stop": "END"}}}
    study = load_study(write_study(arms=arms))
    assert study.repeats == 3
    assert study.arms[0].model.params == {"temperature": 0.3, "top_p": 0.9}
    assert study.arms[1].model.params == {"temperature": 0.3, "stop": "END"}
    assert study.arms[0].prompt == study.arms[1].prompt
    assert study.arms[0].name == "4.1"


def test_a_prompt_file_is_the_whole_prompt(write_study, tmp_path):
    (tmp_path / "prompt.md").write_text("Be brief. Use {{a.b}}.\n{{format}}")
    prompt = load_study(write_study(prompt="prompt.md")).arms[0].prompt
    assert prompt.startswith("Be brief. Use {{a.b}}.\nAnswer with one JSON object")
    assert "db_read" not in prompt


def test_faulty_cases(write_study):
    with pytest.raises(InputError, match='line 2: the id "x" is also on line 1'):
        load_study(write_study([{"id": "x", "input": "a"}] * 2))
    with pytest.raises(InputError, match=r"line 1 \(x\): the reference is not executable"):
        load_study(write_study([{"id": "x", "input": "a", "reference": flow([node("finish", "end")])}]))
    with pytest.raises(InputError, match='Did you mean "expect"'):
        load_study(write_study([{"id": "x", "input": "a", "tests": [{"name": "t", "expects": []}]}]))


def test_validate_lists_blind_spots(write_study, cli):
    nodes = [
        node("hook", "webhook", path="/", fields={}),
        node("save", "db_write", table="t", mode="insert", values={"a": 1}),
    ]
    tests = [{"name": "t", "expect": [{"service": "database", "target": "t"}]}]
    study = write_study([{"id": "x", "input": "a", "reference": flow(nodes, "hook save"), "tests": tests}])
    assert 'x: The tests still pass if "save" writes nonsense to a.' in cli("validate", study, exit=1)


def test_a_subset_keeps_the_proportions():
    study = load_study(STUDY.with_name("recorded.yaml"))
    tags = Counter(value for case in study.cases for value in case.tags.values())
    assert [tags[value] for value in ("easy", "medium", "hard", "zh", "approvals")] == [5, 7, 3, 4, 3]
    assert study.subset.startswith("15 of the study's 120 cases")
