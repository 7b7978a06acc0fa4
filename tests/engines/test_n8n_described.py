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


def test_a_node_with_only_its_defaults_lacks_parameters_or_a_file_at_most():
    for kind, descriptions in installed_descriptions().items():
        for version in {version for each in descriptions for version in each.versions}:
            findings = described_findings(n8n([step("it", kind, version)], "go it"))
            codes = {each.code for each in findings if "do not carry" not in each.message}
            assert codes <= {"missing-parameter"}, (kind, version)


def test_real_exports_get_no_error_from_the_descriptions(outside):
    for path in (outside / "n8n").iterdir():
        findings = described_findings(read_json(path))
        assert [each for each in findings if each.severity == "error"] == [], path.name
