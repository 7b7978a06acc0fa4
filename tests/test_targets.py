"""The joints of targets: one that has no model, and inputs with files and messages."""

import asyncio
import base64
import json

import pytest
from msgspec.structs import replace

import flowassay
from flowassay.errors import InputError
from flowassay.estimates import estimate
from flowassay.records import Step
from flowassay.storage import store
from flowassay.study.attachments import attach
from flowassay.targets.calls import client
from flowassay.targets.calls.failures import RequestError
from flowassay.targets.table import TARGETS, TargetType
from flowassay.targets.target import Endpoint
from samples import picture

IMAGE = picture() + bytes(range(256)) * 8
KEY = "canary-0123456789"


class Parrot(Endpoint):
    """Answers with its word and the input: in prose at first, and as JSON once it is asked to repair."""

    key_variables = ("PARROT",)
    heard, outage = [], None

    def __init__(self, arm):
        super().__init__("parrot", arm.target["parrot"])

    async def send(self, request, timeout, leaving):
        leaving()
        self.heard.append(request.role)
        if request.role == self.outage:
            raise RequestError("Asleep", f"no word for {KEY}", "transient")
        if self.identity == "slow":
            await asyncio.sleep(60)
        said = f"{self.identity} {request.text}"
        reply = json.dumps({"label": said}) if request.role == "repair" else f"{said}, says {KEY}"
        return Step(request.role, reply=reply, cost=0.25)


@pytest.fixture
def parrot(monkeypatch, label_study):
    monkeypatch.setitem(TARGETS, "parrot", TargetType(lambda word, folder, where: word, Parrot))
    monkeypatch.setattr(Parrot, "heard", [])
    monkeypatch.setattr(client, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setenv("PARROT", KEY)
    return lambda word="hi", **keys: label_study(
        ["hi 0", "hi 1"], **{"arms": {"a": {"parrot": word, "repairs": 1}}} | keys
    )


def sample(study, run):
    study = study if hasattr(study, "arms") else flowassay.load_study(study)
    return asyncio.run(flowassay.sample(study, run, progress=False)), store.open_run(run).trials


def test_a_target_with_no_model_is_estimated_repaired_and_resumed(parrot, cli, tmp_path, monkeypatch):
    run = tmp_path / "run"
    assert "a: trials: 2; calls, tokens and cost unknown" in cli("run", parrot(), "--run", run, "--dry-run")
    assert Parrot.heard == []

    monkeypatch.setattr(Parrot, "outage", "repair")
    sampled, trials = sample(parrot(), run)
    assert [trial.failed for trial in trials] == [True, True]
    assert Parrot.heard.count("repair") == 2 * client.ATTEMPTS
    assert KEY not in str(sampled) and not any(KEY in path.read_text() for path in run.glob("*.json*"))

    monkeypatch.setattr(Parrot, "outage", None)
    Parrot.heard.clear()
    sampled, trials = sample(parrot(), run)
    assert Parrot.heard == ["repair", "repair"] and sampled.spent == 1
    assert [trial.termination for trial in trials] == ["repaired", "repaired"]
    assert flowassay.load(run).table["usable"].tolist() == [1, 1]

    assert "Trials missing: 0" in cli("run", parrot(), "--run", run, "--dry-run")
    assert sample(parrot("bye"), run)[1][0].output == '{"label": "bye 0"}'


def test_a_target_with_no_model_is_capped_and_timed(parrot, tmp_path):
    sampled, trials = sample(parrot(max_cost=0.5, concurrency=1), tmp_path / "capped")
    assert (sampled.cap, sampled.spent, len(trials)) == (0.5, 0.5, 1)
    assert sample(parrot("slow", timeout=0.01), tmp_path / "slow")[0].errors["a"].startswith("Timeout")


def test_a_model_can_review_a_target_with_none(parrot, server, tmp_path):
    server.reply = lambda request: '{"label": "reviewed"}'
    study = parrot(arms={"a": {"parrot": "hi", "review": server.arm()}})
    assert [step.role for step in sample(study, tmp_path / "run")[1][0].steps] == ["generate", "review"]
    assert flowassay.load_study(study).arms[0].description == {"reviewer": "openai/m", "parrot": "hi"}


@pytest.mark.parametrize("kind", ["workflow", "agent"])
def test_every_kind_takes_the_target(parrot, write_study, tmp_path, kind):
    trials = sample(write_study(kind=kind, repeats=1, arms={"a": {"parrot": "hi"}}), tmp_path / "run")[1]
    assert [trial.output for trial in trials] == ["hi request 0, says [key]", "hi request 1, says [key]"]


def test_an_arm_has_one_target(parrot):
    with pytest.raises(InputError, match=r"arms\.a: give either parrot or model, not both"):
        flowassay.load_study(parrot(arms={"a": {"parrot": "hi", "model": "openai/m"}}))


def with_parts(path, **parts):
    study = flowassay.load_study(path)
    return replace(study, cases=[replace(case, **parts) for case in study.cases])


def test_files_reach_the_model_and_are_stored_once(label_study, server, tmp_path):
    image, document, run = tmp_path / "scan.png", tmp_path / "合同.pdf", tmp_path / "run"
    image.write_bytes(IMAGE)
    document.write_bytes(picture("PDF"))
    path = label_study(["x", "x"], repeats=2, arms={"a": server.arm(repairs=1)})
    history = [{"role": "user", "content": "Ready?"}, {"role": "assistant", "content": "Yes."}]
    study = with_parts(path, files=[attach(image), attach(document)], messages=history)
    server.reply = lambda request: '{"label": "x"}' if len(request["messages"]) > 4 else "It is an x."

    assert estimate(study).tokens.high > estimate(flowassay.load_study(path)).tokens.high
    assert [trial.termination for trial in sample(study, run)[1]] == ["repaired"] * 4
    encoded = base64.b64encode(IMAGE).decode()
    assert len(server.requests) == 8
    for request in server.requests:
        text, shown, file = request["messages"][3]["content"]
        assert request["messages"][1:3] == history and text["text"] in ("0", "1")
        assert shown["image_url"]["url"] == f"data:image/png;base64,{encoded}"
        assert file["file"]["filename"] == "合同.pdf"
    stored = [each.read_bytes() for each in run.rglob("*") if each.is_file()]
    assert stored.count(IMAGE) == 1 and not any(encoded[:100].encode() in each for each in stored)
    assert flowassay.load(run).table["usable"].tolist() == [1] * 4

    image.unlink()
    assert sample(replace(study, repeats=3), run)[0].answered.total() == 2
    image.write_bytes(IMAGE + b"edited")
    edited = with_parts(path, files=[attach(image), attach(document)], messages=history)
    assert sample(edited, run)[0].answered.total() == 4


def test_files_that_cannot_be_sent_stop_the_run_before_any_call(parrot, server, tmp_path):
    (image := tmp_path / "late.png").write_bytes(IMAGE + b"first")
    files = [attach(image)]
    with pytest.raises(InputError, match="it cannot take the file"):
        sample(with_parts(parrot(), files=files), tmp_path / "run")
    image.write_bytes(IMAGE + b"second")
    with pytest.raises(InputError, match=r"late\.png: the file has changed"):
        sample(with_parts(parrot(arms={"a": server.arm()}), files=files), tmp_path / "run")
    assert Parrot.heard == server.requests == []
