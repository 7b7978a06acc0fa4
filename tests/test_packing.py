"""A run belongs to one study, and its packed copy holds that study's current data alone."""

import gzip
import json
import shutil
from collections import defaultdict

import pytest
import yaml

import flowassay
from flowassay.records import RaterScore, digest
from flowassay.storage import store
from folders import text_in
from scripted import completion, failure

CARD = "4111111111111111"
CASES = [{"id": f"c{n}", "input": f"request {n}", "expected.echo": f"request {n}"} for n in range(3)]
WITH_CARD = [{"id": "card", "input": f"my card is {CARD}"}, *CASES]
OTHERS = [{"id": f"c{n}", "input": f"invoice {n}"} for n in range(3)]
SCHEMA = {"type": "object", "properties": {"echo": {"type": "string"}}, "required": ["echo"]}


@pytest.fixture
def run(server, cli, tmp_path):
    """Writes a study in a workspace, and samples it."""
    server.reply = lambda request: json.dumps({"echo": request["messages"][-1]["content"]})
    (tmp_path / "mine.py").write_text(
        "from flowassay import Score\n"
        "def size(case, trial): return Score(len(trial.output or ''), trial.output)\n"
        "def one(case, trial): return 1"
    )

    def sample(cases=CASES, arms=("a",), home="one", into="run", prompt="Echo.", options=(), exit=0, **keys):
        (folder := tmp_path / home).mkdir(exist_ok=True)
        (folder / "cases.json").write_text(json.dumps(cases))
        (folder / "schema.json").write_text(json.dumps(SCHEMA))
        (folder / "prompt.md").write_text(prompt)
        files = {"cases": "cases.json", "schema": "schema.json", "prompt": "prompt.md"}
        arms = arms if isinstance(arms, dict) else {name: server.arm() for name in arms}
        study = {"name": "my-records", "kind": "extraction", "repeats": 1, "arms": arms} | files | keys
        (folder / "study.yaml").write_text(yaml.safe_dump(study))
        return cli("run", folder / "study.yaml", "--run", tmp_path / into, *options, exit=exit)

    return sample


@pytest.fixture
def pack(cli, tmp_path):
    return lambda source="run", exit=0: cli("pack", tmp_path / source, "--out", tmp_path / "copy", exit=exit)


def contents(folder):
    files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return {
        path.name: gzip.decompress(data) if path.suffix == ".gz" else data for path, data in files.items()
    }


def judge(folder, person):
    """Rates and reviews each trial."""
    trials = store.open_run(folder).trials
    with store.appending(folder / store.RATINGS) as append:
        append(store.Rating(t.fingerprint, RaterScore(*t.key, "logic", 50, person)) for t in trials)
    with store.appending(folder / store.REVIEWS) as append:
        append(store.Review(*t.key, t.fingerprint, person, "network", fix=t.output) for t in trials)


def judges(folder):
    reviews = store.read_lines(folder / store.REVIEWS, store.Review)
    return [each.score.source for each in store.open_run(folder).ratings], [each.reviewer for each in reviews]


@pytest.mark.parametrize(
    ("before", "gone"),
    [
        ({"cases": WITH_CARD}, CARD),
        ({"cases": [CASES[0] | {"input": CARD}, *CASES[1:]]}, CARD),
        ({"arms": ("a", "secret-arm")}, "secret-arm"),
        ({"prompt": "A secret prompt."}, "A secret prompt"),
        ({"prompt": "A secret prompt, long enough to be a blob. " * 20}, "A secret prompt"),
        ({"repeats": 2}, '"repeat":2'),
    ],
)
def test_a_copy_holds_nothing_that_left_the_study(run, pack, cli, tmp_path, before, gone):
    run(**before)
    judge(tmp_path / "run", "ann")
    cli("score", tmp_path / "run", f"{tmp_path}/mine.py:size")
    pack()
    flowassay.load(tmp_path / "copy")  # This caches scores, with the answers, in the copy.
    assert gone in text_in(tmp_path / "copy")
    run()
    pack()
    assert gone not in text_in(tmp_path / "copy")
    source, copy = flowassay.load(tmp_path / "run"), flowassay.load(tmp_path / "copy")
    assert copy.scores.equals(source.scores) and copy.run.superseded == 0
    values = store.read_scores(tmp_path / "copy").lines[1:]
    assert len(values) == len(copy.run.ratings) == copy.scores.query("metric == 'size'")["value"].count()


def chunk_reply(request, style):
    records = json.JSONDecoder().raw_decode(request["messages"][1]["content"])[0]
    text = json.dumps({"results": [{"id": each["id"], "echo": each["input"]} for each in records]})
    return {
        "sound": completion(f"<think>{text}</think>{text}"),
        "cut off": completion(text[:-9], "length"),
        "broken": completion(text.replace(f'{CARD}"', f'{CARD}" "')),
        "prose": completion(" ".join(each["input"] for each in records)),
        "refused": failure(400, f"Invalid content: {text}"),
    }[style]


@pytest.mark.parametrize("style", ["sound", "cut off", "broken", "prose", "refused"])
@pytest.mark.parametrize("labels", [None, "echo"])
def test_a_skills_trials_lose_their_removed_neighbours(run, pack, server, tmp_path, style, labels):
    skill = server.arm(name="s", description="d", prompt="Echo.", output_schema=SCHEMA, labels=labels)
    (tmp_path / "s.yaml").write_text(json.dumps(skill | {"retries": 0, "repairs": 2, "review_below": None}))
    server.reply = lambda request: chunk_reply(request, style)
    study = {"arms": {"a": {"skill": "../s.yaml", "chunk_records": 2}}, "scorers": ["../mine.py:size"]}
    run(WITH_CARD, **study, exit=int(style == "refused"))
    pack()
    assert store.open_run(tmp_path / "copy").trials == store.open_run(tmp_path / "run").trials
    server.reply = lambda request: chunk_reply(request, "sound")
    run(**study)
    pack()
    assert CARD not in text_in(tmp_path / "copy")

    def calls(results):
        groups = defaultdict(list)
        for trial in results.run.trials:
            groups[digest(trial.steps[0].request)].append((trial.case, trial.steps[0].shared))
        return list(groups.values())

    source, copy = flowassay.load(tmp_path / "run"), flowassay.load(tmp_path / "copy")
    assert copy.scores.drop(columns="reason").equals(source.scores.drop(columns="reason"))
    assert calls(copy) == calls(source)
    assert copy.findings["code"].equals(source.findings["code"])
    assert copy.calls.equals(source.calls)


def test_packing_again_keeps_what_was_added_to_the_copy(run, pack, cli, tmp_path):
    run(WITH_CARD)
    judge(tmp_path / "run", "ann")
    cli("score", tmp_path / "run", f"{tmp_path}/mine.py:size")
    pack()
    judge(tmp_path / "copy", "bob")
    cli("score", tmp_path / "copy", f"{tmp_path}/mine.py:one")
    (tmp_path / "copy/notes.txt").write_text("mine")
    run()
    cli("score", tmp_path / "run", "size", "--remove")
    for _ in range(2):
        pack()
        assert judges(tmp_path / "copy") == (["ann"] * 3 + ["bob"] * 3,) * 2
    copy = flowassay.load(tmp_path / "copy")
    assert copy.table["one"].tolist() == [1] * 3 and "size" not in copy.metrics
    assert CARD not in text_in(tmp_path / "copy") and (tmp_path / "copy/notes.txt").read_text() == "mine"


def test_a_second_run_replaces_the_copy_unless_people_judged_its_answers(run, pack, server, tmp_path):
    run()
    server.reply = lambda _: '{"echo": "other"}'
    run(into="second")
    pack()
    pack("second")
    assert store.open_run(tmp_path / "copy").trials == store.open_run(tmp_path / "second").trials
    judge(tmp_path / "copy", "bob")
    assert "their work would be lost" in pack(exit=2)
    assert store.open_run(tmp_path / "copy").trials == store.open_run(tmp_path / "second").trials


def test_a_copy_of_another_study_is_left_alone(run, pack, cli, tmp_path):
    run()
    pack()
    run(OTHERS, home="two", into="other")
    before = contents(tmp_path / "copy")
    assert 'holds another study, "my-records"' in pack("other", exit=2)
    assert contents(tmp_path / "copy") == before
    assert "working run" in cli("pack", tmp_path / "run", "--out", tmp_path / "other", exit=2)


def test_imports_are_told_apart_by_their_results(pack, cli, tmp_path):
    for name, value in (("run", 1), ("other", 0)):
        (tmp_path / "results.csv").write_text(f"case,arm,correct\n1,a,{value}\n2,a,1\n")
        cli("import", tmp_path / "results.csv", "--format", "table", "--run", tmp_path / name)
    assert pack() == pack() == ""
    assert "another study" in pack("other", exit=2)


def test_another_programs_manifest_is_left_alone(run, pack, tmp_path):
    run()
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy/manifest.json").write_text('{"name": "my app"}')
    assert "manifest.json" in pack(exit=2) and "manifest.json" in run(into="copy", exit=2)
    assert contents(tmp_path / "copy") == {"manifest.json": b'{"name": "my app"}'}


@pytest.mark.parametrize("options", [(), ("--dry-run",)])
@pytest.mark.parametrize(
    "other",
    [
        {"home": "two", "cases": OTHERS},
        {"home": "two", "cases": [CASES[0], *OTHERS[1:]]},
        {"home": "two", "arms": ("b",)},
        {"name": "invoices", "cases": OTHERS},
    ],
)
def test_another_study_is_not_sampled_into_a_run(run, server, tmp_path, other, options):
    run()
    before = contents(tmp_path / "run")
    assert "holds another study" in run(**other, options=options, exit=2)
    assert contents(tmp_path / "run") == before and len(server.requests) == 3


@pytest.mark.parametrize(
    ("edit", "sampled"),
    [
        ({"name": "renamed"}, 0),
        ({"name": "renamed", "arms": ("b",), "prompt": "New."}, 3),
        ({"cases": OTHERS, "arms": ("b",)}, 3),
        ({"cases": CASES[:1], "arms": ("a", "b")}, 1),
        ({"home": "moved", "name": "renamed", "prompt": "New.", "cases": WITH_CARD}, 4),
    ],
)
def test_an_edited_study_goes_on_in_its_run(run, edit, sampled):
    run()
    assert f"Trials sampled: {sampled};" in run(**edit)


def test_a_run_that_does_not_know_its_study_file(run, tmp_path):
    """As flowassay 0.1 wrote them."""
    run()
    snapshot = json.loads((tmp_path / "run/study.json").read_text())
    del snapshot["file"]
    (tmp_path / "run/study.json").write_text(json.dumps(snapshot))
    shutil.copytree(tmp_path / "run", tmp_path / "same")
    assert "holds another study" in run(OTHERS, home="two", exit=2)
    assert "Trials sampled: 0;" in run(name="renamed")
    assert "Trials sampled: 3;" in run(arms=("b",), into="same")
