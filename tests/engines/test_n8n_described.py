"""The static checks with n8n's real node descriptions."""

from pathlib import Path

import pytest

import flowassay
from exports import n8n, step
from flowassay.inputs.files import read_json
from flowassay.platforms.n8n.described import described_findings
from flowassay.platforms.n8n.descriptions import installed_descriptions

CASES = Path(__file__).parents[1] / "n8n_cases"


@pytest.mark.parametrize("name", sorted(path.name for path in (CASES / "n8n-broken").iterdir()))
def test_a_broken_file_gets_an_error_and_its_twin_none(name):
    assert not flowassay.check_file(CASES / "n8n-broken" / name).ok
    assert flowassay.check_file(CASES / "n8n-repaired" / name).ok


def test_a_version_that_never_was():
    [finding] = flowassay.check_file(CASES / "n8n-unknown-type-version.json").findings
    assert (finding.severity, finding.code) == ("error", "unknown-version")


def test_an_invented_operation():
    [finding] = described_findings(n8n([step("it", "slack", 2.2, operation="teleport")], "go it"))
    assert finding.code == "unknown-enum-value" and "post" in finding.fix


# The nodes, with their versions, whose default operation reads a file.
READS_A_FILE = {
    "awsTextract": [1],
    "citrixAdc": [1],
    "compression": [1, 1.1],
    "extractFromFile": [1, 1.1],
    "googleDrive": [3],
    "mindee": [1, 2, 3],
    "mistralAi": [1],
    "readPDF": [1],
    "spreadsheetFile": [1, 2],
}


def test_a_node_with_only_its_defaults_lacks_parameters_or_the_file_that_it_reads():
    others = [
        (kind, version, each.code, each.message)
        for kind, descriptions in installed_descriptions().items()
        for version in {version for each in descriptions for version in each.versions}
        for each in described_findings(n8n([step("it", kind, version)], "go it"))
        if each.code != "missing-parameter"
    ]
    no_file = "refused-setting", 'It needs the file "data", which the items of "go" do not carry.'
    assert sorted(others) == [
        (f"n8n-nodes-base.{kind}", version, *no_file)
        for kind in READS_A_FILE
        for version in READS_A_FILE[kind]
    ]


def test_real_exports_get_no_error_from_the_descriptions(outside):
    for path in (outside / "n8n").iterdir():
        findings = described_findings(read_json(path))
        assert [each for each in findings if each.severity == "error"] == [], path.name
