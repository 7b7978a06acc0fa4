"""Every code that a workflow finding can have, with its class of fault and the layer that finds it."""

from flowassay.records import Finding, Rule, Severity

FAULTS = {
    "Broken structure": "no JSON, cut off, the wrong shape, or a required parameter missing",
    "Invented": "node types, parameters or enum values that the platform does not have",
    "Broken wiring": "nodes that never run, edges to nothing, cycles, or references that lead nowhere",
    "Wrong conditions": "an operator or value of the wrong type, or a case sent the wrong way",
    "Unmet request": "a valid workflow that does not do what was asked",
    "Over-design": "duplicate nodes, results that nothing uses, or many more nodes than needed",
    "Hard to read": "names that say nothing, or records passed on without naming their fields",
}
STRUCTURE, INVENTED, WIRING, CONDITIONS, UNMET, OVER_DESIGN, STYLE = FAULTS

LAYERS = ("schema", "references and graph", "parameter enums", "request")
SCHEMA, GRAPH, ENUMS, REQUEST = LAYERS

RULES = {
    "no-json": Rule(STRUCTURE, SCHEMA, "The answer holds no JSON."),
    "truncated": Rule(STRUCTURE, SCHEMA, "The JSON stops before it is closed."),
    "invalid-json": Rule(STRUCTURE, SCHEMA, "The JSON does not parse.", adjusts=True),
    "too-large": Rule(STRUCTURE, SCHEMA, "The answer is past a limit of size."),
    "repeated-key": Rule(STRUCTURE, SCHEMA, "An object has a key twice, and the last one wins."),
    "wrong-shape": Rule(
        STRUCTURE, SCHEMA, "The workflow, a node or an edge is not laid out as documented.", adjusts=True
    ),
    "duplicate-id": Rule(STRUCTURE, SCHEMA, "Two nodes share an id.", adjusts=True),
    "missing-parameter": Rule(STRUCTURE, SCHEMA, "A required parameter is missing."),
    "parameter-type": Rule(STRUCTURE, SCHEMA, "A parameter has the wrong type or layout.", adjusts=True),
    "invalid-schedule": Rule(STRUCTURE, ENUMS, "A cron expression or time zone is not valid.", adjusts=True),
    "misplaced-setting": Rule(
        STRUCTURE, SCHEMA, "A setting of the node stands among its parameters.", adjusts=True
    ),
    "script-syntax": Rule(STRUCTURE, GRAPH, "Embedded Python or Jinja does not parse."),
    "script-inputs": Rule(
        STRUCTURE, GRAPH, "There is no main, or its arguments are not the declared inputs."
    ),
    "script-outputs": Rule(STRUCTURE, GRAPH, "What main returns is not what the node declares."),
    "script-sandbox": Rule(STRUCTURE, GRAPH, "Code needs something that Dify's sandbox lacks by default."),
    "no-trigger": Rule(STRUCTURE, GRAPH, "Nothing starts the workflow."),
    "several-triggers": Rule(STRUCTURE, GRAPH, "There is more than one trigger."),
    "no-result": Rule(STRUCTURE, GRAPH, "No node acts on the world or returns a result."),
    "unknown-node-type": Rule(INVENTED, SCHEMA, "The platform has no such node type."),
    "unknown-parameter": Rule(INVENTED, SCHEMA, "The node type has no such parameter.", adjusts=True),
    "unknown-field": Rule(
        INVENTED, SCHEMA, "The workflow, a node or an edge has an undocumented key.", adjusts=True
    ),
    "unknown-enum-value": Rule(INVENTED, ENUMS, "A value is not among those allowed."),
    "dangling-edge": Rule(WIRING, GRAPH, "An edge names a node that does not exist."),
    "unknown-branch": Rule(
        WIRING, GRAPH, "An edge leaves by a branch that its node does not have.", adjusts=True
    ),
    "illegal-edge": Rule(
        WIRING, GRAPH, "An edge enters a trigger, leaves an end, or crosses a loop's border.", adjusts=True
    ),
    "orphan-node": Rule(WIRING, GRAPH, "A node has no edge at all."),
    "unreachable-node": Rule(WIRING, GRAPH, "No path leads from the trigger to a node."),
    "unwired-branch": Rule(WIRING, GRAPH, "A branch leads nowhere."),
    "empty-loop": Rule(WIRING, GRAPH, "A loop has no body."),
    "cycle": Rule(WIRING, GRAPH, "Edges form a cycle outside a loop node."),
    "open-loop": Rule(WIRING, GRAPH, "A batch loop is wired backwards, or its body never returns to it."),
    "missing-input": Rule(WIRING, GRAPH, "A node lacks a sub-node or an input that it needs."),
    "dead-end": Rule(WIRING, GRAPH, "A path stops before it reaches a result."),
    "malformed-reference": Rule(WIRING, GRAPH, "Text looks like a reference, and is not read as one."),
    "undefined-name": Rule(WIRING, GRAPH, "Embedded code or a template uses a name that nothing defines."),
    "illegal-assignment": Rule(WIRING, GRAPH, "A variable cannot be written, or not in that way."),
    "shadowed-variable": Rule(WIRING, GRAPH, "An aggregator never reaches one of its variables."),
    "unknown-variable": Rule(WIRING, GRAPH, "A reference names a node or output that does not exist."),
    "not-upstream": Rule(WIRING, GRAPH, "A reference names a node that has not run by then."),
    "listed-too-late": Rule(
        WIRING, GRAPH, "A Chat2Workflow node is listed after one that reads it.", adjusts=True
    ),
    "out-of-scope": Rule(WIRING, GRAPH, "A loop's variable is read outside the loop, or its result inside."),
    "skipped-variable": Rule(WIRING, GRAPH, "A reference names a node on a branch that may be skipped."),
    "reference-type": Rule(WIRING, GRAPH, "A reference has a type that its reader cannot take."),
    "missing-edge": Rule(WIRING, REQUEST, "The tests fail for lack of one edge."),
    "unhandled-failure": Rule(
        WIRING, REQUEST, "A service fails in a test, and its node has no error branch."
    ),
    "unknown-operator": Rule(
        CONDITIONS, ENUMS, "A condition uses an operator that the platform lacks.", adjusts=True
    ),
    "operator-type": Rule(CONDITIONS, GRAPH, "An operator does not apply to the type of its variable."),
    "value-type": Rule(
        CONDITIONS, GRAPH, "A condition's value is missing or of the wrong type.", adjusts=True
    ),
    "incomplete-condition": Rule(CONDITIONS, SCHEMA, "A condition has no variable or no operator."),
    "constant-condition": Rule(CONDITIONS, GRAPH, "A condition reads no variable."),
    "wrong-condition": Rule(CONDITIONS, REQUEST, "A condition sends a test input the wrong way."),
    "wrong-trigger": Rule(UNMET, REQUEST, "The workflow starts at other times or on another event."),
    "missing-effect": Rule(UNMET, REQUEST, "Something that the request asks for does not happen."),
    "wrong-effect": Rule(UNMET, REQUEST, "It happens, but to the wrong recipient or with the wrong content."),
    "extra-effect": Rule(UNMET, REQUEST, "Something happens that the request does not ask for."),
    "run-failure": Rule(UNMET, REQUEST, "A node fails on a test input."),
    "wrong-inputs": Rule(UNMET, REQUEST, "The input names are not the requested ones."),
    "wrong-outputs": Rule(UNMET, REQUEST, "The output names are not the requested ones."),
    "missing-node-type": Rule(UNMET, REQUEST, "A node type that the request needs is absent."),
    "wrong-file-type": Rule(UNMET, REQUEST, "An output is not the requested kind of file."),
    "duplicate-node": Rule(OVER_DESIGN, GRAPH, "Two nodes do the same thing on the same routes."),
    "unused-result": Rule(OVER_DESIGN, GRAPH, "Nothing uses a node's result."),
    "surplus-nodes": Rule(OVER_DESIGN, REQUEST, "There are clearly more nodes than the reference needs."),
    "vague-name": Rule(STYLE, GRAPH, "A node's id does not say what it does."),
    "implicit-mapping": Rule(STYLE, GRAPH, "A whole record is written without naming its fields."),
}


def finding(code: str, severity: Severity, node: str, message: str, fix: str = "") -> Finding:
    return Finding(code, severity, message[:600], node[:200], fix[:600])


def error(code: str, node: str, message: str, fix: str = "") -> Finding:
    return finding(code, "error", node, message, fix)


def warning(code: str, node: str, message: str, fix: str = "") -> Finding:
    return finding(code, "warning", node, message, fix)


def has_error(findings: list[Finding]) -> bool:
    return any(each.severity == "error" for each in findings)
