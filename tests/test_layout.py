import ast
import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import grimp
import networkx as nx
import pytest

import flowassay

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


NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_has_parameters_and_stores_only_the_results_that_nbval_checks(path):
    cells = json.loads(path.read_text())["cells"]
    tags = [cell["metadata"].get("tags", ()) for cell in cells]
    assert sum("parameters" in each for each in tags) == 1
    assert [bool(cell.get("outputs")) for cell in cells] == ["nbval-check-output" in each for each in tags]


def used_from_flowassay(path):
    """Each module and name of ours that a notebook imports, or reaches through an imported module."""
    cells = json.loads(path.read_text())["cells"]
    tree = ast.parse("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"))
    modules, used = {"flowassay": flowassay}, set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("flowassay"):
            for name in (alias.name for alias in node.names):
                try:
                    modules[name] = import_module(f"{node.module}.{name}")
                except ModuleNotFoundError:
                    used.add((import_module(node.module), name))
    attributes = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)
    ]
    used |= {(modules[node.value.id], node.attr) for node in attributes if node.value.id in modules}
    return used, {node.attr for node in attributes if node.value.id == "run"}


def test_what_the_notebooks_use_is_public_and_documented():
    manual = (ROOT / "docs/notebooks.md").read_text() + (ROOT / "docs/api.md").read_text()
    used, members = (set().union(*each) for each in zip(*map(used_from_flowassay, NOTEBOOKS), strict=True))
    assert 24 < len(used) <= 100
    assert [
        name for module, name in used if name not in module.__all__ or not getattr(module, name).__doc__
    ] == []
    names = {name for _, name in used} | members
    assert [name for name in names if not re.search(rf"`(await )?(flowassay\.)?{name}[`(]", manual)] == []


@pytest.mark.parametrize("name", [path.stem for path in sorted((ROOT / "tests/bench").glob("[!_]*.py"))])
def test_a_benchmark_still_imports(name):
    assert callable(import_module(f"bench.{name}").main)
