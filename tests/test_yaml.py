"""Our own files are YAML 1.2, and Dify's exports are read as Dify reads them."""

import pytest
import yaml

from flowassay import load_study
from flowassay.inputs.yamlfiles import read_yaml, yaml_text
from flowassay.platforms.dify.reader import find_yaml

VALUES = "[yes, no, On, 12:30, 010, 089, 0o10, 0x1F, 1e-3, -.5, 2026-03-04, =, ~, TRUE, '1']"
MEANT = ["yes", "no", "On", "12:30", 10, 89, 8, 31, 0.001, -0.5, "2026-03-04", "=", None, True, "1"]


@pytest.fixture
def study(tmp_path):
    def write(arms):
        (tmp_path / "cases.csv").write_text("id,input,expected.value\n1,Agreed?,no\n")
        (tmp_path / "schema.yaml").write_text(f"type: object\nproperties:\n  value: {{enum: {VALUES}}}")
        text = f"kind: extraction\ncases: cases.csv\nschema: schema.yaml\nshow_schema: No\narms:\n{arms}"
        (tmp_path / "study.yaml").write_text(text)
        return tmp_path / "study.yaml"

    return write


def test_a_schema_means_what_it_says(study):
    read = load_study(study("  a: {model: openai/m}"))
    assert read.settings["schema"]["properties"]["value"]["enum"] == MEANT


def test_a_switch_may_be_yes_or_off_and_arms_merge(study):
    arms = "  no: &a {model: m, constrained: yes, temperature: 1e-1, params: {stop: no}}\n  b: {<<: *a, fallback: off}"
    first, second = load_study(study(arms)).arms
    assert (first.name, first.model.params["stop"], second.model.params["temperature"]) == ("no", "no", 0.1)
    assert second.defence.response_format and first.defence.fallback and not second.defence.fallback
    assert "Schema" not in first.prompt


def test_another_word_is_no_switch(study, cli):
    said = cli("validate", study("  a: {model: m, constrained: maybe, fallback: off}"), exit=2)
    assert 'constrained must be true or false, not "maybe"' in said and "fallback" not in said


def test_what_is_written_reads_back(tmp_path):
    value = [*MEANT, "1e-3", "089", "0o10", "", "<<", 1e-7]
    (tmp_path / "a.yaml").write_text(yaml_text(value))
    assert read_yaml(tmp_path / "a.yaml") == yaml.safe_load(yaml_text(value)) == value


def test_difys_exports_keep_difys_reading():
    text = "app: {mode: workflow}\nworkflow:\n  values: [yes, no, 12:30, 010, 1e-3]"
    assert find_yaml(text).value["workflow"]["values"] == [True, False, 750, 8, "1e-3"]
