import ast
import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import networkx as nx

from flowassay.workflow.rules import RULES

ROOT = Path(__file__).parents[1]


def test_analysis_never_imports_litellm():
    code = "import sys, flowassay.report, flowassay.sampling; sys.exit('litellm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def layer_of_each_module():
    """As docs/architecture.md lists them, from the top."""
    table = (ROOT / "docs/architecture.md").read_text().partition("|---|---|---|\n")[2].partition("\n\n")[0]
    rows = [re.findall(r"`(\w+)`", row.split("|")[2]) for row in table.splitlines()]
    layers = {name: depth for depth, names in enumerate(rows) for name in names}
    return defaultdict(lambda: len(rows) - 1, layers | {"__main__": 0})


def test_imports_point_one_way():
    layers, graph = layer_of_each_module(), nx.DiGraph()
    for path in (ROOT / "lib/flowassay").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT / "lib/flowassay").with_suffix("").parts).removesuffix(
            ".__init__"
        )
        at_run_time = re.sub(r"(?m)^if TYPE_CHECKING:\n(    .*\n)+", "", path.read_text())
        for node in ast.walk(ast.parse(at_run_time)):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("flowassay"):
                for alias in node.names:
                    name = f"{node.module}.{alias.name}"
                    is_module = (ROOT / "lib" / f"{name.replace('.', '/')}.py").exists()
                    graph.add_edge(module, (name if is_module else node.module).removeprefix("flowassay."))
    assert len(graph) > 100 and list(nx.simple_cycles(graph, 12)) == []
    assert [(a, b) for a, b in graph.edges if layers[a.partition(".")[0]] > layers[b.partition(".")[0]]] == []


def test_notebooks_have_parameters_and_no_stored_output():
    for path in (ROOT / "notebooks").glob("*.ipynb"):
        cells = json.loads(path.read_text())["cells"]
        assert sum("parameters" in cell["metadata"].get("tags", ()) for cell in cells) == 1
        assert not any(cell.get("outputs") for cell in cells)


def test_every_rule_is_documented():
    assert set(re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/rules.md").read_text(), re.M)) >= RULES.keys()
