"""The joints of the platforms: their folders, their rules and the engine."""

import ast
from pathlib import Path

import grimp
import msgspec

import flowassay
import rules_page
from flowassay.kinds.table import KINDS
from flowassay.platforms.catalogue import Behaviour, NodeType, Param, bundled
from flowassay.platforms.table import PLATFORMS, platform_for
from flowassay.platforms.testing import fixtures
from flowassay.platforms.testing.services import Services
from workflows import flow, node, rule

PACKAGE = Path(flowassay.__file__).parent


def test_the_page_of_rules_is_up_to_date():
    assert rules_page.PAGE.read_text(encoding="utf-8") == rules_page.page(), "Run `make rules`."


def codes_given_to(*functions):
    """The texts that calls of these functions have for a code, in the sources that check workflows."""
    for path in [*(PACKAGE / "platforms").rglob("*.py"), *(PACKAGE / "kinds/workflow").glob("*.py")]:
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(call, ast.Call) and getattr(call.func, "id", "") in functions:
                code = call.args[1 if call.func.id == "error_if" else 0]
                if isinstance(code, ast.Constant):
                    yield code.value


def test_each_rule_is_declared_once_and_each_reported_code_is_a_rule():
    declared, reported = (
        list(codes_given_to("rule")),
        set(codes_given_to("error", "warning", "error_if", "unfilled")),
    )
    assert len(declared) == len(set(declared)) > 50 and len(reported) > 40
    assert reported | set(declared) <= KINDS["workflow"].rules.keys()


def test_only_the_table_imports_from_a_platforms_folder():
    imports = grimp.build_graph("flowassay", cache_dir=None)
    folders = tuple(f"flowassay.platforms.{name}." for name in PLATFORMS)
    inside = {module for module in imports.modules if module.startswith(folders)}
    importers = {each for module in inside for each in imports.find_modules_that_directly_import(module)}
    assert importers - inside == {"flowassay.platforms.table"}


def test_the_engine_gives_outputs_effects_and_the_nodes_that_ran():
    catalogue = bundled("reference")
    reply = NodeType(params={"total": Param()}, effect=Behaviour(action="end"))
    platform = platform_for(msgspec.structs.replace(catalogue, nodes=catalogue.nodes | {"reply": reply}))
    nodes = [
        node("order", "webhook", path="/order", fields={"total": "number"}),
        node("large", "condition", rules=[rule("{{order.total}}", ">", 100)]),
        node("tell", "message", to="#sales", text="{{order.total}}"),
        node("answer", "reply", total="{{order.total}}"),
    ]
    checked = platform.check(flow(nodes, "order large:true tell answer", "large:false answer"))
    assert checked.findings == []
    engine = platform.engine(checked.workflow)
    large, small = (
        engine.run(Services(fixtures.Test(name="t", input={"total": total}, expect=[]), {}, frozenset()))
        for total in (250, 5)
    )
    assert (large.outputs, large.ran) == ({"total": 250}, ["order", "large", "tell", "answer"])
    assert [(effect.target, effect.text) for effect in large.effects] == [("#sales", "250")]
    assert (small.outputs, small.ran, small.effects) == ({"total": 5}, ["order", "large", "answer"], [])
