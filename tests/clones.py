"""A small made-up clone in Chat2Workflow's layout, and answers in its dialect."""

import json

PROMPT = "Design workflows. Write a reference as {{#1.text#}}.\n"


def answer(*middle, inputs=(("topic", "string"),), output=("text", "2")):
    """A chain from the start through these (type, param) nodes to an end that returns `result`."""
    nodes = [
        ("start", {"variables": inputs}),
        *(middle or [("llm", {"system": "", "user": "Write about {{#1.topic#}}"})]),
        ("end", {"outputs": [["result", output]]}),
    ]
    info = [{"id": str(at), "type": kind, "param": param} for at, (kind, param) in enumerate(nodes, 1)]
    edges = [[str(at), 0, str(at + 1)] for at in range(1, len(nodes))]
    return json.dumps({"nodes_info": info, "edges": edges}, indent=1)


def reply(workflow):
    return (
        "<node_selection>Start, LLM, End</node_selection>\n"
        '<design_principle>The <workflow> tags hold {"nodes_info": [], "edges": []}.</design_principle>\n'
        f"<workflow>\n{workflow}\n</workflow>"
    )


def write_clone(folder, recorded, tasks=8, tests=({"topic": "tides"},) * 3, files=None):
    """Write tasks of two rounds each. Each model in `recorded` gave one answer to all of them."""
    rounds = [(f"Task{number}", turn) for number in range(tasks) for turn in (1, 2)]
    gate = {"input_var": list(tests[0]), "output_var": ["result"], "related_nodes": []}
    gate |= {f"test{number}": test for number, test in enumerate(tests, 1)}
    outcome = {"valid": True, "test1": True, "test2": False, "test3": False}
    content = {
        "dataset/query.json": [
            {"task": task, "category": "Work", "query1": f"Make {task}.", "query2": "Improve it."}
            for task, _ in rounds[::2]
        ],
        "dataset/check_pass_stage.json": {f"{task}_{turn}": gate for task, turn in rounds},
        "dataset/check_resolve_stage.json": {f"{task}_{turn}": files or {} for task, turn in rounds},
    }
    for model, workflow in recorded.items():
        answers = [{"task": task, "round": turn, "workflow": workflow, **outcome} for task, turn in rounds]
        content[f"experiment_run_example/{model}.json"] = answers
    texts = {name: json.dumps(value) for name, value in content.items()}
    for name, text in (texts | {"prompts/builder_prompt.txt": PROMPT}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def write_study(folder, arms, **keys):
    study = {"kind": "workflow", "platform": "chat2workflow", "cases": "clone", "repeats": 1, "arms": arms}
    (folder / "study.yaml").write_text(json.dumps(study | keys))
    return folder / "study.yaml"
