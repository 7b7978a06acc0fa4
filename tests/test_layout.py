import json
import subprocess
import sys
from pathlib import Path

import grimp
import networkx as nx

ROOT = Path(__file__).parents[1]


def test_analysis_never_imports_litellm():
    code = "import sys, flowassay.report.writing, flowassay.runs.sampling; sys.exit('litellm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_top_level_is_small():
    assert len(list((ROOT / "lib/flowassay").glob("*.py"))) <= 8


def test_no_module_imports_itself_in_a_cycle():
    """The graph has the imports inside functions and under TYPE_CHECKING too. import-linter holds the layers."""
    imports = grimp.build_graph("flowassay", cache_dir=None)
    graph = nx.DiGraph(
        (each, other) for each in imports.modules for other in imports.find_modules_directly_imported_by(each)
    )
    assert len(graph) > 100 and list(nx.simple_cycles(graph, 12)) == []


def test_notebooks_have_parameters_and_no_stored_output():
    for path in (ROOT / "notebooks").glob("*.ipynb"):
        cells = json.loads(path.read_text())["cells"]
        assert sum("parameters" in cell["metadata"].get("tags", ()) for cell in cells) == 1
        assert not any(cell.get("outputs") for cell in cells)
