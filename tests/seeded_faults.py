"""Faults to put into one node of a sound n8n export. Each changes the node or the export, where it can."""

import copy
import re

FAULTS = []


def fault(function):
    FAULTS.append(function)
    return function


def seeded(export, name, damage, chance):
    """Give a copy of the export with the fault in that node, or None if the node cannot have it."""
    damaged = copy.deepcopy(export)
    node = next(each for each in damaged["nodes"] if each["name"] == name)
    damage(node.setdefault("parameters", {}), node, damaged, chance)
    return damaged if damaged != export else None


def slots(value):
    """Give each (holder, key) at any depth."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def rewrite(params, chance, pattern, replacement):
    """Change the first match in one of the texts that have one."""
    found = [
        (holder, key)
        for holder, key in slots(params)
        if isinstance(holder[key], str) and re.search(pattern, holder[key], re.S)
    ]
    if found:
        holder, key = chance.choice(found)
        holder[key] = re.sub(pattern, replacement, holder[key], count=1, flags=re.S)


def pick(params, chance, wanted):
    names = [name for name, value in params.items() if wanted(name, value)]
    return chance.choice(names) if names else None


def is_a(node, kind):
    return node["type"].endswith(f".{kind}")


@fault
def renamed_parameter(params, node, export, chance):
    if name := pick(params, chance, lambda _, value: value):
        params[chance.choice([f"{name}Value", name.capitalize(), f"the_{name}"])] = params.pop(name)


@fault
def invented_option(params, node, export, chance):
    if isinstance(params.get("options"), dict):
        params["options"][chance.choice(["retryCount", "verbose", "skipEmpty"])] = 3


@fault
def option_at_the_top(params, node, export, chance):
    if name := pick(params.get("options", {}), chance, lambda _, value: value):
        params[name] = params["options"].pop(name)


@fault
def invented_operation(params, node, export, chance):
    if "operation" in params:
        params["operation"] = chance.choice(["teleport", "fetchAll", f"{params['operation']}Item"])


@fault
def invented_resource(params, node, export, chance):
    if "resource" in params:
        params["resource"] += "s"


@fault
def invented_choice(params, node, export, chance):
    choices = ("mode", "method", "httpMethod", "responseMode", "respondWith", "promptType", "authentication")
    if name := pick(params, chance, lambda name, _: name in choices):
        params[name] = "standard"


@fault
def needed_parameter_removed(params, node, export, chance):
    needed = (
        "url",
        "query",
        "jsCode",
        "chatId",
        "tableId",
        "fieldToSplitOut",
        "command",
        "fileId",
        "sessionKey",
    )
    if name := pick(params, chance, lambda name, _: name in needed):
        del params[name]


@fault
def switch_left_off(params, node, export, chance):
    switches = ("sendBody", "sendHeaders", "sendQuery", "specifyBody")
    if name := pick(params, chance, lambda name, value: name in switches or value == "define"):
        del params[name]


@fault
def list_without_its_wrapper(params, node, export, chance):
    def wraps(_, value):
        return (
            isinstance(value, dict)
            and len(value) == 1
            and all(each and isinstance(each, list) for each in value.values())
        )

    if name := pick(params, chance, wraps):
        [params[name]] = params[name].values()


@fault
def value_of_another_type(params, node, export, chance):
    if name := pick(params, chance, lambda _, value: isinstance(value, int | str) and value):
        params[name] = {"value": params[name]} if isinstance(params[name], str) else "yes"


@fault
def version_that_never_was(params, node, export, chance):
    whole = int(node["typeVersion"])
    node["typeVersion"] = chance.choice([whole + 5, 99, whole - 0.05])


@fault
def misspelt_node_type(params, node, export, chance):
    node["type"] = chance.choice(
        [f"{node['type']}Node", node["type"].replace("n8n-nodes", "nodes").split("/")[-1]]
    )


@fault
def expression_syntax(params, node, export, chance):
    rewrite(
        params, chance, r"\A(=.*?\{\{.*?)\}\}", chance.choice([r"\1.trim( }}", r"\1 + }}", r"\1' }}", r"\1}"])
    )


@fault
def expression_without_its_mark(params, node, export, chance):
    # SQL and HTML are filled in without it.
    others = {name: [value] for name, value in params.items() if name not in ("query", "html", "jsonOutput")}
    rewrite(others, chance, r"\A=(.*\{\{)", r"\1")
    params.update({name: value for name, [value] in others.items()})


@fault
def misspelt_variable(params, node, export, chance):
    rewrite(params, chance, r"\A(=.*?\{\{ ?)\$json", chance.choice([r"\1json", r"\1$jsn", r"\1$input.json"]))


@fault
def item_left_out(params, node, export, chance):
    rewrite(params, chance, r"'\)\.(item|first\(\))\.json", "').json")


@fault
def reference_to_no_node(params, node, export, chance):
    rewrite(params, chance, r"\$\('", "$('Old ")


@fault
def code_syntax(params, node, export, chance):
    if brackets := [each.start() for each in re.finditer(r"(?m)[)}\]];?$", params.get("jsCode", ""))]:
        position = chance.choice(brackets)
        params["jsCode"] = params["jsCode"][:position] + params["jsCode"][position + 1 :]


@fault
def code_in_the_wrong_mode(params, node, export, chance):
    if (
        is_a(node, "code")
        and "mode" not in params
        and re.search(r"\$input\.(all|first)|return \[", params.get("jsCode", ""))
    ):
        params["mode"] = "runOnceForEachItem"


@fault
def code_without_return(params, node, export, chance):
    if is_a(node, "code"):
        rewrite(params, chance, r"(?m)^return ", "const outcome = ")


@fault
def code_with_a_misspelt_name(params, node, export, chance):
    if is_a(node, "code"):
        rewrite(params, chance, r"(?m)^const (\w+) =(?=.*\b\1\b)", r"const \1_ =")


@fault
def invented_comparison(params, node, export, chance):
    for holder, key in slots(params):
        if key == "operator" and isinstance(holder[key], dict):
            holder[key]["operation"] = chance.choice(["larger", "isEqual", "=="])


@fault
def broken_json(params, node, export, chance):
    if name := pick(
        params, chance, lambda name, _: name in ("jsonBody", "responseBody", "jsonSchemaExample")
    ):
        params[name] = re.sub(r'"\s*\}\s*\Z', '",}', params[name])


@fault
def url_without_scheme(params, node, export, chance):
    if is_a(node, "httpRequest"):
        params["url"] = params["url"].replace("https://", "", 1)


@fault
def webhook_that_answers_twice(params, node, export, chance):
    if is_a(node, "webhook") and params.get("responseMode") == "responseNode":
        del params["responseMode"]


@fault
def edge_to_no_node(params, node, export, chance):
    for holder, key in slots(export["connections"].get(node["name"])):
        if key == "node":
            holder[key] += " 2"
            return


@fault
def model_detached(params, node, export, chance):
    export["connections"].get(node["name"], {}).pop("ai_languageModel", None)


@fault
def sub_node_on_the_wrong_socket(params, node, export, chance):
    kinds = export["connections"].get(node["name"], {})
    if kind := pick(kinds, chance, lambda name, outputs: name.startswith("ai_") and any(outputs)):
        kinds["ai_memory" if kind == "ai_tool" else "ai_tool"] = kinds.pop(kind)
