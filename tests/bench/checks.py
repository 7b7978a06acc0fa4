"""The static checks against a real Dify server's outcomes and on damaged real exports, and their speed.

They read other people's data, from the folder that OUTSIDE_DATA names, or else ../shared/data.
"""

import copy
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import flowassay
from flowassay.inputs.files import read_json, read_text
from flowassay.inputs.yamlfiles import export_in
from flowassay.platforms.catalogue import bundled
from flowassay.platforms.table import platform_for

OUTSIDE = Path(os.environ.get("OUTSIDE_DATA", Path(__file__).parents[3] / "shared/data"))
TARGETS = {"no output": (0.6, 1), "rejected": (0.95, 1), "resolved": (0, 0.02)}


def verdict(met):
    return "met" if met else "MISSED"


def accuracy(run):
    table = run.table.merge(run.outcomes)
    counts = (
        (table["executable"] == 0)
        .groupby(table["outcome"])
        .agg(answers="size", flagged="sum", share_flagged="mean")
    )
    for row in counts.reset_index().itertuples():
        low, high = TARGETS.get(row.outcome, (None, None))
        target = (
            ""
            if low is None
            else f" Target: {low:.0%} to {high:.0%}, {verdict(low <= row.share_flagged <= high)}."
        )
        print(f"{row.outcome}: {row.flagged} of {row.answers} flagged ({row.share_flagged:.1%}).{target}")
    rates = table.groupby("arm")[["executable", "recorded_resolve"]].mean()
    print(f"Rank correlation with recorded_resolve: {rates.corr('spearman').iloc[0, 1]:.2f}.")


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def scoring_speed(run):
    answers = [trial for trial in run.run.trials if trial.output]

    def parse():
        for trial in answers:
            try:  # noqa: SIM105, since suppress would slow the baseline down
                json.loads(trial.output)
            except ValueError:
                pass

    def score():
        for trial in answers:
            run.scorer.assess(run.cases[trial.case], trial)

    parsing, scoring = min(seconds(parse) for _ in range(9)), min(seconds(score) for _ in range(3))
    print(
        f"Scoring takes {1000 * scoring / len(answers):.2f} ms an answer, {scoring / parsing:.0f}× json.loads. "
        f"Target: at most 60×, {verdict(scoring <= 60 * parsing)}."
    )


def process_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def command_speed():
    for platform in ("dify", "n8n"):
        files = sorted((OUTSIDE / platform).iterdir(), key=lambda path: path.stat().st_size)
        for size, path in {"median": files[len(files) // 2], "largest": files[-1]}.items():
            ratio = median(
                process_seconds("-m", "flowassay", "check", path)
                / process_seconds("-c", "import networkx, yaml")
                for _ in range(7)
            )
            print(
                f"check on the {size} {platform} file: {ratio:.2f}× the imports. Target: at most 2×, "
                f"{verdict(ratio <= 2)}."
            )


def edge_lists(export):
    if "connections" not in export:
        return [export["workflow"]["graph"]["edges"]]
    return [
        targets
        for kinds in export["connections"].values()
        for outputs in kinds.values()
        for targets in outputs
        if targets
    ]


def without_each_edge(export):
    for number, edges in enumerate(edge_lists(export)):
        for position in range(len(edges)):
            damaged = copy.deepcopy(export)
            del edge_lists(damaged)[number][position]
            yield damaged


def without_node(export, name):
    """Its edges go too, as they do in an editor."""
    damaged = copy.deepcopy(export)
    graph, key = (damaged, "name") if "connections" in export else (damaged["workflow"]["graph"], "id")
    graph["nodes"] = [node for node in graph["nodes"] if node[key] != name]
    damaged.get("connections", {}).pop(name, None)
    for edges in edge_lists(damaged):
        edges[:] = [
            edge for edge in edges if name not in (edge.get("source"), edge.get("target"), edge.get("node"))
        ]
    return damaged


def deletions(platform, read):
    checker, news = platform_for(bundled(platform)), {"edges": [], "referenced nodes": []}
    for path in sorted((OUTSIDE / platform).iterdir()):
        export = read(path)
        whole = checker.check(export)
        nodes = whole.workflow.nodes
        referenced = {each.node for node in nodes.values() for each in node.references} & nodes.keys()
        damages = {
            "edges": without_each_edge(export),
            "referenced nodes": (without_node(export, name) for name in referenced),
        }
        for kind, exports in damages.items():
            for damaged in exports:
                news[kind].append(
                    {each.severity for each in checker.check(damaged).findings if each not in whole.findings}
                )
    for kind, results in news.items():
        noticed, errors = sum(map(bool, results)), sum("error" in each for each in results)
        print(
            f"{platform}, deleting each of {len(results)} {kind}: {noticed} give a new finding, {errors} a new error."
        )


def main():
    if not OUTSIDE.is_dir():
        print(f"Skipped: there is no folder {OUTSIDE}.")
        return
    with tempfile.TemporaryDirectory() as folder:
        run = flowassay.import_results(OUTSIDE / "chat2workflow", folder, "chat2workflow")
        accuracy(run)
        scoring_speed(run)
    command_speed()
    deletions("dify", lambda path: export_in(read_text(path), path))
    deletions("n8n", read_json)
