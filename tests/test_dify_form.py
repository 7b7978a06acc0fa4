"""A study of generated Dify workflows, where no answer is run."""

import json

import pytest

from exports import block, dify, end, llm, start, template
from workflows import assess, case, codes

START = start(text="paragraph")
ECHO = dify([START, end("start.text")], "start end")


def chat(answer):
    return dify([START, block("say", "answer", answer=answer)], "start say", mode="advanced-chat")


@pytest.mark.parametrize(
    ("export", "echoes"),
    [
        (ECHO, True),
        (chat(" {{#sys.query#}}"), True),
        (chat("Hello, {{#sys.query#}}"), False),
        (
            dify(
                [START, template("greet", "Hi {{ a }}", a="start.text"), end("greet.output")],
                "start greet end",
            ),
            False,
        ),
    ],
)
def test_an_echo_is_not_executable(export, echoes):
    assert codes(assess(export, platform="dify"), "error") == ({"only-echoes"} if echoes else set())


def test_a_task_may_ask_for_an_echo():
    task = case(tests=[{"name": "one", "input": {"text": "Hi"}, "outputs": {"out": "Hi"}}])
    assert assess(ECHO, task, "dify").metrics["executable"] == 1


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({}, "its cases have no tests"),
        ({"tests": [{"name": "one", "input": {"text": "Hi"}}]}, "engine install dify"),
    ],
)
def test_the_decision_says_that_only_form_was_measured(write_study, server, cli, tmp_path, keys, why):
    answer = dify([START, llm("ask", "Sum up {{#start.text#}}"), end("ask.text")], "start ask end")
    server.reply = lambda request: json.dumps(answer)
    study = write_study([{"id": "a", "input": "Sum up."} | keys], platform="dify", arms={"a": server.arm()})
    said = cli("run", study, "--run", tmp_path / "run")
    assert "measured form only" in said
    assert why in said
