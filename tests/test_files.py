"""Text is decoded right or refused, and JSON Lines are known by their content."""

import json

import pytest

from flowassay import load_study
from flowassay.errors import InputError
from flowassay.inputs.files import read_json, read_text, text_encoding
from flowassay.inputs.sheets import read_sheet
from flowassay.skills.inputs import read_items
from flowassay.skills.skill import TEXT_INPUT

ROWS = [{"id": "1", "input": "Café £5"}, {"id": "2", "input": "退款"}]


@pytest.mark.parametrize(
    ("content", "place"),
    [
        ("id,input\n1,£5\n".encode("cp1252"), "line 2, column 3"),
        ("id,input\r1,Café\r2,cr".encode() + b"\xe8me", "line 3, column 5"),
        ("id,input\n1,Café ".encode("utf-8-sig") + b"\xa35", "line 2, column 8"),
        ("id,input\r\n1,售后服务\r\n".encode("gbk"), "line 2, column"),
    ],
)
def test_text_that_is_not_utf_8_is_refused_with_its_place(tmp_path, write_study, cli, content, place):
    study = write_study()
    study.write_text(study.read_text().replace("cases.jsonl", "cases.csv"))
    (tmp_path / "cases.csv").write_bytes(content)
    said = cli("validate", study, exit=2)
    assert f"cases.csv, {place}" in said and "not UTF-8" in said and "--encoding" in said


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("named", [None, "cp1252"])
def test_a_byte_order_mark_settles_the_encoding(tmp_path, encoding, named):
    (path := tmp_path / "t.csv").write_bytes("id,£5,退款\n".encode(encoding))
    with text_encoding(named):
        assert read_text(path) == "id,£5,退款\n"


@pytest.mark.parametrize(("encoding", "text"), [("cp1252", "£5"), ("GBK", "售后服务")])
def test_a_study_names_the_encoding_of_its_cases_alone(tmp_path, write_study, encoding, text):
    study = write_study(encoding=encoding, prompt="prompt.md")
    (tmp_path / "prompt.md").write_text("Café", encoding="utf-8")
    (tmp_path / "cases.jsonl").write_bytes(f'{{"id": 1, "input": "{text}"}}'.encode(encoding))
    read = load_study(study)
    assert read.cases[0].input == text and "Café" in read.arms[0].prompt


def test_a_skill_takes_the_encoding_of_its_input_alone(tmp_path, server, cli):
    schema = {"type": "object", "properties": {"a": {"type": "string"}}}
    skill = server.arm(name="s", description="d", prompt="Café", output_schema=schema, chunk_records=1)
    (tmp_path / "s.yaml").write_text(json.dumps(skill | {"review_below": None}, ensure_ascii=False), "utf-8")
    (tmp_path / "in.txt").write_bytes("£5".encode("cp1252"))
    server.reply = lambda _: '{"a": "b"}'
    cli(
        "skill",
        "run",
        tmp_path / "s.yaml",
        tmp_path / "in.txt",
        "--out",
        tmp_path / "out",
        "--encoding",
        "cp1252",
    )
    system, user = (message["content"] for message in server.requests[0]["messages"])
    assert system.startswith("Café") and user == "£5"


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused(write_study, cli, name):
    assert "study.yaml: encoding: there is no encoding" in cli("validate", write_study(encoding=name), exit=2)


@pytest.mark.parametrize("name", ["rows.json", "rows.jsonl"])
@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, ROWS)),
        "\r".join(map(json.dumps, ROWS)),
        "\r\n\r\n".join(["", *map(json.dumps, ROWS), ""]),
        json.dumps(ROWS, indent=1),
    ],
)
def test_json_rows_are_read_under_either_name(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    assert list(read_sheet(path, ["id"]).rows.values()) == read_json(path) == ROWS
    assert [item.text for item in read_items(path, TEXT_INPUT)] == ["Café £5", "退款"]


def test_one_line_is_one_row_and_a_broken_line_is_named(tmp_path):
    (path := tmp_path / "rows.json").write_text(json.dumps(ROWS[0]))
    assert read_sheet(path, ["id"]).rows == {1: ROWS[0]}
    path.write_text('{"id": 1}\n{"id": 2}\n{"id": ')
    with pytest.raises(InputError, match=r"rows\.json, line 3"):
        read_sheet(path, ["id"])
    path.write_text(json.dumps({"rows": ROWS}, indent=1))
    with pytest.raises(InputError, match="expected a list of objects"):
        read_sheet(path, ["id"])
