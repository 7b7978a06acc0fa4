"""Chat2Workflow's answers, run on their rounds' test inputs."""

import json

import pytest

import flowassay
from clones import answer, reply, write_clone, write_study
from flowassay.present.decision import decision_of


def script(body, source=("topic", "1"), kind="string"):
    code = f"def main(text):\n    return {{'text': {body}}}"
    return "code", {"variables": [["text", source]], "outputs": [["text", kind]], "code": code}


WRITE = "llm", {"system": "", "user": "List facts on {{#1.topic#}} as JSON."}
TOPICS = [{"topic": "tides"}, {"topic": "moon, sun"}, {"topic": "wind"}]
ANSWERS = {
    "sound": answer(),
    "always": answer(script("text.split(';')[1]")),
    "sometimes": answer(script("text.split(',')[1]")),
    "on made-up text": answer(WRITE, script("text.split(';')[1]", ("text", "2")), output=("text", "3")),
    "malformed": answer(output=("text", "9")),
}


@pytest.fixture
def graded(cli, tmp_path):
    """Imports a clone of one task, and opens the run."""

    def run(answers, **keys):
        write_clone(tmp_path / "clone", answers, tasks=1, **keys)
        cli("import", tmp_path / "clone", "--format", "chat2workflow", "--run", tmp_path / "run")
        return flowassay.load(tmp_path / "run").grade()

    return run


def executable(run):
    return run.scores.query("metric == 'executable'").groupby("arm")["value"].mean().to_dict()


def basis(run):
    (note,) = (each for each in decision_of(run).warnings if "rests on" in each)
    return "checks" if "the static checks alone" in note else "runs"


def test_only_a_sure_failure_on_every_input_is_flagged(graded):
    run = graded(ANSWERS, tests=TOPICS)
    assert executable(run) == {name: name not in ("always", "malformed") for name in ANSWERS}
    found = run.findings.query("code == 'run-failure'").groupby("arm").first()
    assert found["severity"].to_dict() == {"always": "error", "sometimes": "warning"}
    assert "It fails on 2 of 3 samples." in found["message"]["sometimes"]


def test_the_kind_of_file_is_that_of_the_branch_which_the_inputs_take(graded):
    def exports(taken, other):
        export = json.loads(
            answer(
                ("if-else", {"cases": [[None, [[["topic", "1"], "not empty"]]]]}),
                *(("markdown-exporter", {"target_type": kind, "md_text": "x"}) for kind in (taken, other)),
                ("variable-aggregator", {"variables": [["files", "3"], ["files", "4"]]}),
                output=("output", "5"),
            )
        )
        edges = [["1", 0, "2"], ["2", 0, "3"], ["2", 1, "4"], ["3", 0, "5"], ["4", 0, "5"], ["5", 0, "6"]]
        return json.dumps(export | {"edges": edges})

    run = graded({"pdf": exports("pdf", "docx"), "docx": exports("docx", "pdf")}, files={"result": ".pdf"})
    assert executable(run) == {"pdf": 1, "docx": 0}
    assert "is .docx; the request needs .pdf" in run.findings.query("arm == 'docx'")["message"].iloc[0]


def test_a_file_is_read_from_the_clone_or_else_made_up(graded, tmp_path):
    def reads(*more):
        extract = "document-extractor", {"variable_selector": ["paper", "1"]}
        return answer(extract, *more, inputs=[["paper", "file"]], output=("text", str(2 + len(more))))

    def paper(name):
        return [{"paper": {"mime_type": "document/txt", "value": name}}]

    answers = {"splits": reads(script("text.split(';')[1]", ("text", "2")))}
    assert executable(graded(answers, tests=paper("notes.txt"))) == {"splits": 1}
    (tmp_path / "clone/files/Task0").mkdir(parents=True)
    (tmp_path / "clone/files/notes.txt").write_text("another task's; file")
    for content, expected in (("one", 0), ("one;two", 1)):
        (tmp_path / "clone/files/Task0/notes.txt").write_text(content)
        assert executable(graded(answers, tests=paper("notes.txt"))) == {"splits": expected}
    assert executable(graded(answers, tests=paper("scan.png"))) == {"splits": 0}


def test_an_optional_file_may_be_left_empty(graded):
    both = answer(inputs=[["topic", "string"], ["paper", "file"]])
    assert executable(graded({"both": both}, tests=[{"topic": "tides", "paper": ""}])) == {"both": 1}


def test_arms_are_never_graded_in_two_ways(graded, server, cli, tmp_path, monkeypatch):
    run, packed = tmp_path / "run", tmp_path / "packed"
    assert basis(graded({"old": ANSWERS["always"]})) == "runs"
    server.reply = lambda request: reply(ANSWERS["always"])
    study = write_study(tmp_path, {"new": server.arm()})

    def state(folder):
        return basis(opened := flowassay.load(folder)), executable(opened)

    with monkeypatch.context() as patch:
        patch.setenv("FLOWASSAY_ENGINES", str(tmp_path / "none"))
        cli("pack", run, "--out", tmp_path / "baseline")
        assert state(tmp_path / "baseline") == ("runs", {"old": 0})
        assert "flowassay engine install dify" in cli("run", study, "--run", run)
        cli("pack", run, "--out", packed)
        assert state(run) == state(packed) == ("checks", {"old": 1, "new": 1})
        assert "only checked" in cli("compare", tmp_path / "baseline", run, exit=2)
    cli("run", study, "--run", run)
    cli("pack", run, "--out", packed)
    assert state(run) == state(packed) == ("runs", {"old": 0, "new": 0})
    assert len(server.requests) == 2
    cli("compare", tmp_path / "baseline", run)
    cli("compare", tmp_path / "baseline", run, "--arm", "old=new")
