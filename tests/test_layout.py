import json
import re
import subprocess
import sys
from pathlib import Path

from flowassay.workflow.rules import RULES

ROOT = Path(__file__).parents[1]


def test_analysis_never_imports_litellm():
    code = "import sys, flowassay.report, flowassay.sampling; sys.exit('litellm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_notebooks_have_parameters_and_no_stored_output():
    for path in (ROOT / "notebooks").glob("*.ipynb"):
        cells = json.loads(path.read_text())["cells"]
        assert sum("parameters" in cell["metadata"].get("tags", ()) for cell in cells) == 1
        assert not any(cell.get("outputs") for cell in cells)


def test_every_rule_is_documented():
    assert set(re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/rules.md").read_text(), re.M)) >= RULES.keys()
