"""Long texts are stored once, and tables are derived once and are never stale."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from msgspec.structs import replace

import flowassay
from flowassay.records import Step, Trial, fingerprints
from flowassay.runs.results import Results
from flowassay.storage import store
from flowassay.storage.trials import TrialFiles, appending_trials, stored_trials
from flowassay.study.attachments import attach
from folders import files_in
from samples import picture

PROMPT = "Follow the house rules, always. " * 128
TABLES = ["trials", "scores", "automatic_scores", "findings", "deductions", "ratings", "shared_calls", "tags"]


@pytest.fixture
def sample(server, write_study, cli, tmp_path):
    def run(cases=3, **keys):
        (tmp_path / "prompt.md").write_text(PROMPT)
        study = write_study(
            cases, **{"arms": {"a": server.arm()}, "prompt": "prompt.md", "repeats": 2} | keys
        )
        cli("run", study, "--run", tmp_path / "run")
        return tmp_path / "run"

    return run


def size_of(folder):
    return sum(path.stat().st_size for path in files_in(folder))


def assert_same(one, other):
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name), check_exact=True)
    assert (one.metrics, one.unit) == (other.metrics, other.unit)


def test_a_trial_with_a_shared_prompt_takes_under_1500_bytes_tables_included(sample, server):
    folder = sample(1, repeats=1)
    before, run = size_of(folder), store.open_run(folder)
    assert run.trials[0].steps[0].request["messages"] == server.requests[0]["messages"]
    cases = [replace(run.study.cases[0], id=f"c{n}", input=f"request {n}") for n in range(501)]
    store.save_study(folder, study := replace(run.study, cases=cases))
    with appending_trials(folder) as append:
        append(
            replace(run.trials[0], case=case, fingerprint=each)
            for (case, _), each in fingerprints(study).items()
        )
    assert len(flowassay.load(folder).trials) == 501 and len(files_in(folder / "blobs")) == 1
    assert size_of(folder) - before < 500 * 1500


def test_any_request_comes_back_as_it_was(tmp_path):
    lookalike = {"flowassay:blob": "0" * 64}
    requests = [
        {"messages": [lookalike, "é" * 5000, None], "tools": [PROMPT]},
        {"messages": PROMPT},
        {"x": lookalike},
    ]
    trial = Trial("c", "a", 1, "", "imported", [Step("imported", request) for request in requests])
    with appending_trials(tmp_path) as append:
        append([trial])
    assert list(stored_trials(tmp_path)) == [trial] and (tmp_path / "trials.jsonl").stat().st_size < 1000


def test_a_lost_or_changed_blob_is_named(sample, cli, tmp_path):
    [blob] = files_in(sample() / "blobs")
    blob.write_text('"edited"')
    assert f"{blob}: the file is damaged" in cli("pack", tmp_path / "run", "--out", tmp_path / "copy", exit=2)
    blob.unlink()
    assert "it is missing" in cli("pack", tmp_path / "run", "--out", tmp_path / "copy", exit=2)


def test_a_copy_has_the_files_of_current_cases_alone(server, write_study, cli, tmp_path):
    study = flowassay.load_study(write_study(arms={"a": server.arm()}, repeats=1))
    for case in study.cases:
        (tmp_path / f"{case.id}.png").write_bytes(picture() + case.id.encode())
    cases = [replace(case, files=[attach(tmp_path / f"{case.id}.png")]) for case in study.cases]
    for kept in (cases, cases[:1]):
        asyncio.run(flowassay.sample(replace(study, cases=kept), tmp_path / "run"))
        cli("pack", tmp_path / "run", "--out", tmp_path / "copy")
        scans = {
            data for blob in files_in(tmp_path / "copy/blobs") if b"PNG" in (data := blob.read_bytes())[:4]
        }
        assert scans == {picture() + case.id.encode() for case in kept}
        assert store.open_run(tmp_path / "copy").trials == store.open_run(tmp_path / "run").trials


@pytest.mark.parametrize("name", ["workflow", "tickets", "agents", "imported"])
def test_a_second_load_reads_no_transcript_and_gives_the_same_tables(name, tmp_path, monkeypatch, request):
    source = "tests/format1" if name == "imported" else "data/recorded"
    folder = shutil.copytree(request.config.rootpath / source / name, tmp_path / name)
    shutil.rmtree(folder / "derived", ignore_errors=True)
    first = flowassay.load(folder)
    details = {name: getattr(first, name) for name in ("calls", "tool_calls", "attempts", "causes")}
    decision = first.decide().reason
    monkeypatch.delattr(TrialFiles, "__init__")
    assert_same(second := flowassay.load(folder), first)
    assert second.decide().reason == decision
    for name, table in details.items():
        pd.testing.assert_frame_equal(getattr(second, name), table)


def test_a_derived_table_is_built_once_for_each_state_of_the_run(sample):
    table = pd.DataFrame(
        {"text": pd.Series(["half \ud83d", None], dtype=object), "mixed": [[1], "a"], "n": [1, 2]}
    )
    folder, built = sample(), []

    def derive():
        again = Results(folder).derived("../my table", lambda: built.append(1) or table)
        pd.testing.assert_frame_equal(again, table)
        return len(built)

    assert (derive(), derive()) == (1, 1)
    sample(4)
    assert (derive(), derive()) == (2, 2) and len(list(folder.glob("derived/tables-*"))) == 1


def test_a_table_that_parquet_would_change_is_served_as_it_is_built(sample):
    folder, table = sample(), pd.DataFrame({"pair": [(1, 2)]})
    assert [Results(folder).derived("pairs", lambda: table)["pair"][0] for _ in range(2)] == [(1, 2)] * 2


def test_damaged_or_unwritable_derived_files_change_nothing(sample):
    first = Results(folder := sample())
    for path in files_in(folder / "derived"):
        path.write_bytes(path.read_bytes()[:-30])
    assert_same(Results(folder), first)
    shutil.rmtree(folder / "derived")
    (folder / "derived").write_text("Nobody can write below a file, not even root.")
    assert_same(Results(folder), first)


def test_readers_at_once_agree(sample):
    first = Results(folder := sample())
    shutil.rmtree(folder / "derived")
    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(Results, [folder] * 8):
            assert_same(results, first)


def test_a_loaded_run_stays_as_it_was_loaded(sample):
    old = flowassay.load(sample())
    new = flowassay.load(sample(4, repeats=3))
    assert (len(old.table), len(old.findings), old.run.superseded, len(new.table)) == (6, 6, 0, 12)
    assert_same(Results(new.folder), new)
    unread = Results(new.folder)
    (new.folder / "trials.jsonl").write_text("")
    with pytest.raises(flowassay.InputError, match="Load it again"):
        unread.transcript("c0", "a")


def test_regrading_stores_nothing(sample):
    folder = sample()
    shutil.rmtree(folder / "derived")
    study = store.read_snapshot(folder)
    assert len(Results(folder, study=replace(study, cases=study.cases[:1])).trials) == 2
    assert not (folder / "derived").exists()


def test_one_transcript_is_read_without_the_others(sample):
    results = Results(folder := sample())
    wanted = Results(folder).transcript("c1", "a", 2)
    assert wanted.key == ("c1", "a", 2)
    stored = folder / "trials.jsonl"
    stored.write_text(stored.read_text().replace('{"case":"c0"', '!"case":"c0"'))
    assert results.transcript("c1", "a", 2) == wanted and results.transcript("c2", "a").repeat == 1
    with pytest.raises(flowassay.InputError, match="no such trial"):
        results.transcript("c1", "a", 3)
