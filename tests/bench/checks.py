"""The static checks against a real Dify server's outcomes and on damaged real exports, and their speed.

They read other people's data, from the folder that OUTSIDE_DATA names, or else ../shared/data.
"""

import copy
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median
from unittest import mock

import flowassay
import seeded_faults
from flowassay.inputs.files import read_json, read_text
from flowassay.inputs.yamlfiles import export_in
from flowassay.platforms.catalogue import bundled
from flowassay.platforms.n8n.described import described_findings
from flowassay.platforms.n8n.descriptions import PACKAGES, installed_descriptions
from flowassay.platforms.rules import has_error
from flowassay.platforms.table import platform_for

OUTSIDE = Path(os.environ.get("OUTSIDE_DATA", Path(__file__).parents[3] / "shared/data"))
CASES = Path(__file__).parents[1] / "n8n_cases"
# Warnings that state how a file is wired, or that a node is from another package.
PLAIN_FACTS = {"unwired-branch", "orphan-node", "unreachable-node", "unknown-node-type"}
# Model-labelled, from the file and n8n's source.
READ_AND_TRUE = {
    ("jw-backup", "parameter-type"),  # <YOUR_GITHUB_REPO> and the like, which n8n refuses
    ("jw-jobs-wide", "malformed-reference"),  # {{ }} in a text that has no "="
    ("jw-news", "open-loop"),
    ("mc-workflow-asana-ai-agent", "skipped-variable"),  # one of two triggers is read
    ("ot-ultimate-rag-ai-agent", "incomplete-condition"),  # an old If's layout, under options
    ("ot-ultimate-rag-ai-agent", "constant-condition"),
    ("ot-youtube-agent", "undefined-name"),  # json.session+_id
    ("ot-youtube-agent", "unknown-variable"),  # actionable-tasks for actionable
    ("ot-youtube-agent", "skipped-variable"),
    ("ot-youtube-educator-plus", "unknown-variable"),
}
TARGETS = {"no output": (53 / 63, 1), "rejected": (0.95, 1), "resolved": (0, 4 / 285)}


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


def n8n_findings(export):
    return platform_for(bundled("n8n")).check(export).findings + (described_findings(export) or [])


def n8n_twins():
    broken, repaired = (
        [not flowassay.check_file(path).ok for path in sorted((CASES / folder).iterdir())]
        for folder in ("n8n-broken", "n8n-repaired")
    )
    print(
        f"n8n twins: {sum(broken)} of {len(broken)} broken files get an error, and {sum(repaired)} repaired ones. "
        f"Target: all and none, {verdict(all(broken) and not any(repaired))}."
    )


def n8n_seeded_faults(exports):
    """Each fault goes into up to 40 of the running nodes that can have it, one at a time."""
    checker, shares = platform_for(bundled("n8n")), []
    running = [
        (export, node["name"], before)
        for export in exports
        for before, runs in [(n8n_findings(export), checker.check(export).workflow.reachable)]
        for node in export["nodes"]
        if node["name"] in runs and not node.get("disabled") and node["type"].startswith(PACKAGES)
    ]
    for fault in seeded_faults.FAULTS:
        chance, caught = random.Random(0), []
        for export, name, before in chance.sample(running, len(running)):
            if len(caught) < 40 and (damaged := seeded_faults.seeded(export, name, fault, chance)):
                caught.append(has_error([each for each in n8n_findings(damaged) if each not in before]))
        print(f"  {fault.__name__.replace('_', ' ')}: {sum(caught)} of {len(caught)}")
        shares.append((sum(caught), len(caught)))
    found, total = map(sum, zip(*shares, strict=True))
    by_kind = mean(hits / count for hits, count in shares)
    print(
        f"n8n, {len(shares)} kinds of seeded fault: {found} of {total} give a new error ({found / total:.1%}; "
        f"the mean of the kinds is {by_kind:.1%}). Target: 90%, {verdict(min(found / total, by_kind) >= 0.9)}."
    )


def n8n_false_findings():
    """Findings on parameters and code count as false, unless they were read and are listed as true."""
    nodes, flagged = 0, set()
    for path in sorted((OUTSIDE / "n8n").iterdir()):
        checked = flowassay.check_file(path)
        nodes += sum(len(workflow.nodes) for workflow, _ in checked.graphs)
        flagged |= {
            (path.stem, each.node)
            for each in checked.findings
            if (each.severity == "error" or each.code not in PLAIN_FACTS)
            and (path.stem, each.code) not in READ_AND_TRUE
        }
    print(
        f"n8n, real exports: {len(flagged)} of {nodes} nodes get a false finding {sorted(flagged)}. "
        f"Target: at most 1%, {verdict(len(flagged) <= nodes / 100)}."
    )


def n8n():
    if installed_descriptions() is None:
        print("Skipped the n8n descriptions: run `flowassay engine install n8n`.")
        return
    n8n_twins()
    n8n_seeded_faults([read_json(path) for path in sorted((OUTSIDE / "n8n").iterdir())])
    n8n_false_findings()


def main():
    if not OUTSIDE.is_dir():
        print(f"Skipped: there is no folder {OUTSIDE}.")
        return
    with tempfile.TemporaryDirectory() as folder:
        with mock.patch.dict(os.environ, FLOWASSAY_ENGINES=f"{folder}/no engines"):
            run = flowassay.import_results(OUTSIDE / "chat2workflow", folder, "chat2workflow")
        accuracy(run)
        scoring_speed(run)
    command_speed()
    deletions("dify", lambda path: export_in(read_text(path), path))
    deletions("n8n", read_json)
    n8n()
