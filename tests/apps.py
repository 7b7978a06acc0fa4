"""Small Dify apps, and studies that have them as arms."""

import json

import yaml

from exports import MODEL, block, bound, dify, end, llm, start


def asking(id, text, **parameters):
    return llm(id, text, model=MODEL | {"completion_params": parameters})


def code(id, body, **selectors):
    source = f"def main({', '.join(selectors)}):\n    {body}"
    outputs = {"result": {"type": "string"}}
    return block(
        id, "code", code=source, code_language="python3", variables=bound(**selectors), outputs=outputs
    )


def chain(*middle, answer=None, first=None, **workflow):
    """The nodes in a row, from a variable `text` to the last one's text or the `answer`."""
    nodes = [first or start(text="paragraph"), *middle, end(answer or f"{middle[-1]['id']}.text")]
    return dify(nodes, " ".join(node["id"] for node in nodes), **workflow)


def two_steps(**parameters):
    return chain(
        asking("draft", "draft {{#start.text#}}", **parameters), asking("check", "check {{#draft.text#}}")
    )


def search(id="search"):
    return block(id, "knowledge-retrieval", dataset_ids=["d"], query_variable_selector=["start", "text"])


def study_of(folder, export, arm, cases=2, **keys):
    """Write a text study whose arm `app` is the export. Case n has the input qn, and expects an."""
    if isinstance(cases, int):
        cases = [{} for _ in range(cases)]
    rows = [{"id": f"c{n}", "input": f"q{n}", "expected": f"a{n}"} | each for n, each in enumerate(cases)]
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "app.yml").write_text(yaml.safe_dump(export))
    arms = {"app": {"workflow": "app.yml"} | arm} | keys.pop("arms", {})
    study = {"name": "apps", "kind": "text", "cases": "cases.jsonl", "repeats": 1, "arms": arms} | keys
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return folder / "study.yaml"
