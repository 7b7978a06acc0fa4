"""Cases with images, PDFs and chat messages, from the cases file to the model."""

import asyncio
import base64
import json
import re
from pathlib import Path

import pytest
import yaml

import flowassay
from flowassay.errors import InputError
from flowassay.estimates import estimate
from flowassay.inputs import documents
from flowassay.kinds.table import KINDS
from flowassay.targets.calls import client
from samples import document, picture
from scripted import completion, failure

ROOT = Path(__file__).parents[1]
FILES = {
    "a.png": picture(),
    "b, c.jpg": picture("JPEG"),
    "really-jpeg.png": picture("JPEG", "blue"),
    "terms.pdf": document("The fee is 12.", "", "Signed."),
    "scan.pdf": picture("PDF"),
    "sub/page": picture("WEBP"),
    "cut.png": picture(size=(400, 400))[:200],
    "cut.pdf": document("x")[:300],
    "page.pdf": b"<html>Please log in</html>",
    "old.tiff": picture("TIFF"),
    "notes.txt": b"notes",
}
CHAT = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
ASKED = [*CHAT, {"role": "user", "content": "Well?"}]


@pytest.fixture
def study(tmp_path, write_study, server):
    (tmp_path / "sub").mkdir()
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content)

    def load(*rows, arm=None, **keys):
        cases = [{"id": f"c{number}", **row} for number, row in enumerate(rows)]
        return flowassay.load_study(
            write_study(cases, arms={"a": server.arm() | (arm or {})}, repeats=1, **keys)
        )

    return load


def sample(study, run):
    return asyncio.run(flowassay.sample(study, run, progress=False))


@pytest.mark.parametrize(
    ("cell", "types"),
    [
        ("a.png", ["png"]),
        ("b, c.jpg", ["jpeg"]),
        ("really-jpeg.png", ["jpeg"]),
        ("sub\\page", ["webp"]),
        (["a.png", "terms.pdf"], ["png", "pdf"]),
        ('["terms.pdf", "a.png"]', ["pdf", "png"]),
        (str(["a.png", "sub\\page"]), ["png", "webp"]),
        ("a.png; b, c.jpg\nterms.pdf, scan.pdf", ["png", "jpeg", "pdf", "pdf"]),
    ],
)
def test_a_cell_names_files_whose_content_decides_their_type(study, cell, types):
    [case] = study({"file": cell}).cases
    assert ([file.media_type.split("/")[1] for file in case.files], case.input, case.tags) == (types, "", {})


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"file": "gone.PDF", "input": "x"}, r"there is no file .*gone\.PDF\. If the column"),
        ({"file": "https://example.invalid/a.png?x=1", "input": "x"}, "is not fetched"),
        ({"file": "terms.pdf (page 2)", "input": "x"}, "there is no file"),
        ({"file": "cut.png"}, "the image cannot be read"),
        ({"file": "cut.pdf"}, "the PDF is damaged"),
        ({"file": "page.pdf"}, "this is no PDF"),
        ({"file": "old.tiff", "input": "x"}, "this is no PDF, PNG"),
        ({"file": "notes.txt"}, "this is no PDF, PNG"),
        ({"input": "a.png"}, "would send only the name"),
        ({"messages": CHAT}, "the last message must be the user's"),
        ({"messages": [{"role": "usr", "content": "x"}]}, 'Did you mean "user"'),
        ({"messages": [{"from": "human", "value": "x"}], "input": "x"}, "a role and content"),
        ({"input": [{"role": "user", "content": [{"image_url": {"url": "a.png"}}]}]}, "holds only text"),
    ],
)
def test_what_cannot_be_sent_is_refused_with_its_place(study, row, message):
    with pytest.raises(InputError, match=rf"cases\.jsonl, line 1.*{message}"):
        study(row)


def test_cases_with_one_question_and_no_ids_differ_by_their_files(study, tmp_path):
    (tmp_path / "plain.csv").write_text("question,file\nWhat is it?,a.png\nWhat is it?,scan.pdf")
    (tmp_path / "plain.yaml").write_text("{kind: workflow, cases: plain.csv}")
    assert len({case.cluster for case in flowassay.load_study(tmp_path / "plain.yaml").cases}) == 2


def test_the_size_limit_is_the_documented_one(study, tmp_path):
    (tmp_path / "a.png").write_bytes(FILES["a.png"] + bytes(documents.MOST_BYTES))
    with pytest.raises(InputError, match="larger than the limit of 20 MB"):
        study({"file": "a.png"})


def test_other_things_under_these_names_stay_tags_and_text(study, capsys):
    rows = [{"input": CHAT, "file": "main.py", "messages": 3}, {"input": ["x.png"], "file": "notes.txt"}]
    first, second = study(*rows, {"input": "Read it.", "image": "a.png"}).cases[:2]
    assert (first.input, first.tags) == (json.dumps(CHAT), {"file": "main.py", "messages": "3"})
    assert (first.messages, second.files, second.input) == ([], [], '["x.png"]')
    assert re.findall('column "(.*?)" is a tag', capsys.readouterr().err) == ["file", "image"]


@pytest.mark.parametrize(
    "row", [{"input": ASKED}, {"messages": json.dumps(ASKED)}, {"messages": CHAT, "input": "Well?"}]
)
def test_a_chat_is_read_in_any_of_its_forms(study, row):
    [case] = study(row).cases
    assert (case.messages, case.input, case.tags) == (CHAT, "Well?", {})


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_sends_messages_and_files(study, server, tmp_path, kind):
    (tmp_path / "schema.json").write_text('{"type": "object", "properties": {"a": {"type": "string"}}}')
    row = {"messages": [{"role": "system", "content": "Be brief."}, *ASKED], "file": "a.png"}
    keys = {"schema": "schema.json"} if kind == "extraction" else {}
    sample(study(row | ({"expected": "x"} if kind == "text" else {}), kind=kind, **keys), tmp_path / "run")
    system, *earlier, last = server.requests[0]["messages"]
    text, image = last["content"]
    assert system["content"].endswith("Be brief.") and (earlier, text["text"]) == (CHAT, "Well?")
    assert base64.b64decode(image["image_url"]["url"].partition(",")[2]) == FILES["a.png"]


def test_the_text_layer_goes_with_page_numbers(study, server, tmp_path):
    sample(study({"file": "terms.pdf", "input": "Fee?"}, arm={"pdf": "text"}), tmp_path / "run")
    assert server.requests[0]["messages"][-1]["content"] == (
        "Fee?\n\n[terms.pdf, page 1 of 3]\nThe fee is 12.\n\n"
        "[terms.pdf, page 2 of 3]\n(This page has no text layer.)\n\n[terms.pdf, page 3 of 3]\nSigned."
    )


def test_pages_without_text_are_named_once(study, tmp_path, capsys):
    (tmp_path / "mixed.pdf").write_bytes(document("One.", "", "", "Four."))
    estimate(study({"file": "mixed.pdf"}), tmp_path / "run")
    assert "no text" not in capsys.readouterr().err
    estimate(study({"file": "mixed.pdf"}, {"file": "mixed.pdf"}, arm={"pdf": "text"}), tmp_path / "run")
    assert capsys.readouterr().err.count('"mixed.pdf" has no text on 2 of its 4 pages (2, 3)') == 1


@pytest.mark.parametrize(
    ("file", "arm", "message"),
    [
        ("scan.pdf", {"pdf": "text"}, "no text layer"),
        ("a.png", {"model": "openai/gpt-3.5-turbo", "pdf": "text"}, "as taking images"),
        ("terms.pdf", {"model": "openai/gpt-3.5-turbo"}, "or pdf: text"),
        ("terms.pdf", {"model": "ollama/llava"}, "Ollama takes no PDFs"),
    ],
)
def test_a_model_that_cannot_take_a_file_is_refused_before_any_call(
    study, server, tmp_path, file, arm, message
):
    for attempt in (estimate, sample):
        with pytest.raises(InputError, match=f'cannot take the file "{file}".*{message}'):
            attempt(study({"file": file}, arm=arm), tmp_path / "run")
    assert server.requests == []


def test_the_user_can_overrule_the_table(study, server, tmp_path):
    arm = {"model": "openai/gpt-3.5-turbo", "params": {"model_info": {"supports_vision": True}}}
    assert not sample(study({"file": "a.png"}, arm=arm), tmp_path / "run").missing
    assert "image_url" in str(server.requests) and "model_info" not in server.requests[0]


@pytest.mark.parametrize(
    "refusal",
    [
        failure(400, "unknown variant `image_url`, expected `text`"),
        failure(422, "content must be a string"),
        failure(500, "image input is not supported - hint: you may need to provide the mmproj"),
        failure(404, "No endpoints found that support image input"),
    ],
)
def test_a_servers_first_refusal_stops_the_arm_and_is_no_wrong_answer(study, server, tmp_path, refusal):
    server.reply = lambda request: refusal
    rows = [{"file": "a.png", "input": str(number)} for number in range(5)]
    outcome = sample(study(*rows, concurrency=1), tmp_path / "run")
    assert (len(server.requests), outcome.missing, outcome.stopped) == (1, 5, {"a"})
    assert re.search(r'did not take the request with "a.png".*Give the arm a model', outcome.errors["a"])
    assert all(trial.failed for trial in flowassay.load(tmp_path / "run").run.trials)


def test_a_passing_fault_is_not_taken_for_a_refusal(study, server, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT_SECONDS", 0.001)
    replies = iter(
        [failure(429, "Rate limit: not enough input-images per min"), failure(503, "busy"), "fine"]
    )
    server.reply = lambda request: next(replies)
    assert not sample(study({"file": "a.png"}), tmp_path / "run").missing


def test_the_dry_run_and_the_cap_count_a_pdf_by_its_pages(study, server, tmp_path):
    (tmp_path / "long.pdf").write_bytes(document(*["Some words."] * 20))
    arm = {"price": {"input": 1, "output": 0}}
    short, long, text = (
        estimate(study({"file": name}, arm=arm | {"pdf": form})).arms[0].input_tokens
        for name, form in [("scan.pdf", "file"), ("long.pdf", "file"), ("long.pdf", "text")]
    )
    assert long.high - short.high == pytest.approx(19 * 2000, rel=0.01) and long.low > short.low
    assert text.high < short.high
    server.reply = lambda request: completion("no usage reported", usage=None)
    assert 0.04 < sample(study({"file": "long.pdf"}, arm=arm, max_cost=1), tmp_path / "run").spent < 0.05


def test_the_documented_study_compares_the_swimming_pdfs_with_their_text(outside, server, tmp_path):
    manual, folder = (ROOT / "docs/documents.md").read_text(), outside / "documents/swimming"
    written, table = (re.search(f"```{form}\n(.*?)```", manual, re.S)[1] for form in ("yaml", "csv"))
    for path in folder.iterdir():
        (tmp_path / path.name).symlink_to(path)
    keys = yaml.safe_load(written)
    for arm in keys["arms"].values():
        arm["api_base"] = server.arm()["api_base"]
    pdfs = sorted(folder.glob("*.pdf"))
    golds = {path: path.with_suffix(".gold.json").read_text() for path in pdfs}
    rows = [f"{path.stem},{path.name},{path.stem}.gold.json" for path in pdfs]
    (tmp_path / keys["cases"]).write_text("\n".join([table.splitlines()[0], *rows]))
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(keys | {"repeats": 1}))

    def reply(request):
        """Give the gold record of the PDF that arrived whole, or whose every time is in the text."""
        sent = str(request["messages"][-1]["content"])
        for path, gold in golds.items():
            times = re.findall(r'"time": "(.*?)"', gold)
            if base64.b64encode(path.read_bytes()).decode() in sent or all(each in sent for each in times):
                return gold
        return "{}"

    server.reply = reply
    sample(flowassay.load_study(tmp_path / "study.yaml"), tmp_path / "run")
    assert len(written.splitlines()) < 20
    assert flowassay.load(tmp_path / "run").table["correct"].tolist() == [1] * 10


def test_a_missing_gold_file_is_named(study, tmp_path):
    (tmp_path / "schema.json").write_text('{"type": "object", "properties": {"a": {"type": "string"}}}')
    with pytest.raises(InputError, match=r"line 1: .*gold\.json: cannot read"):
        study({"file": "a.png", "expected": "gold.json"}, kind="extraction", schema="schema.json")


SCANNED = ROOT / "data/studies/agents/scanned.jsonl"


@pytest.mark.parametrize(
    ("name", "off", "completed"),
    [("page", 0, 1), ("page", -2, 1), ("page", 3, 0), ("amount", 50, 0), ("clause", "1", 0)],
)
def test_a_scanned_contract_is_graded_on_clause_amount_and_page(server, tmp_path, name, off, completed):
    cases = [json.loads(line) for line in SCANNED.read_text().splitlines()]

    def reply(request):
        [case] = [each for each in cases if each["input"] == request["messages"][1]["content"][0]["text"]]
        values = case["values"] | {"page": case["values"]["page"]["any_of"][0]}
        values[name] = max(values[name] + off, 1) if name == "page" else values[name] + off
        said = f"The fee is ${values['amount']:,}, in clause {values['clause']} on page {values['page']}."
        said += f" The invoice is ${values['excess']:,} more." if "excess" in values else ""
        report = {"tool": "final_report", "arguments": {"status": "done", "values": values, "message": said}}
        step = [*case.get("steps", ()), report][len(request["messages"]) // 2 - 1]
        function = {"name": step["tool"], "arguments": json.dumps(step["arguments"])}
        return completion(
            None, "tool_calls", tool_calls=[{"id": "1", "type": "function", "function": function}]
        )

    server.reply = reply
    keys = {"kind": "agent", "cases": str(SCANNED), "repeats": 1, "faults": {"errors": 0}}
    (tmp_path / "study.yaml").write_text(json.dumps(keys | {"arms": {"a": server.arm()}}))
    sample(flowassay.load_study(tmp_path / "study.yaml"), tmp_path / "run")
    assert flowassay.load(tmp_path / "run").table["completed"].tolist() == [completed] * 12


def test_the_command_writes_the_bundled_scans_with_the_table_on_the_expected_page(cli, tmp_path):
    cli("agent-suite", "--scanned", "--each", 2, "--out", tmp_path / SCANNED.name)
    lines = (tmp_path / SCANNED.name).read_text().splitlines()
    assert lines == SCANNED.read_text().splitlines()[:2]
    for case in map(json.loads, lines):
        content = (tmp_path / case["file"]).read_bytes()
        # The page with the table has by far the most ink.
        sizes = [int(each) for each in re.findall(rb"/Subtype /Image.*?/Length (\d+)", content, re.S)]
        assert sizes.index(max(sizes)) + 1 == case["values"]["page"]["any_of"][0]
        assert documents.page_texts(content) == [""] * 9
