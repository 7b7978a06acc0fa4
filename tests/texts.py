"""Text studies and simulated runs, for the tests and the benchmark."""

import json

import numpy as np
import pandas as pd

import flowassay
from flowassay import analysis
from flowassay.cli import main
from flowassay.records import Metric

SOLVERS = ["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"]
CORRECT = Metric("correct", yes_no=True)


def gsm8k_agreement(source, folder):
    """Grade the published solutions by a study with no options. Gives whether each grade is OpenAI's."""
    rows = [json.loads(line) for line in source.read_text(encoding="utf-8").splitlines()]
    cases = [
        {"id": n, "input": row["question"], "expected": row["ground_truth"]} for n, row in enumerate(rows)
    ]
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    (folder / "study.yaml").write_text("kind: text\ncases: cases.jsonl\n")
    answers = pd.DataFrame(
        {"case": str(n), "arm": arm, "output": row[arm]["solution"], "theirs": row[arm]["is_correct"]}
        for n, row in enumerate(rows)
        for arm in SOLVERS
    )
    answers.drop(columns="theirs").to_csv(folder / "answers.csv", index=False)
    options = ["--format", "table", "--study", folder / "study.yaml", "--run", folder / "run"]
    assert main(["import", *map(str, [folder / "answers.csv", *options])]) == 0
    both = answers.merge(flowassay.load(folder / "run").scores.query("metric == 'correct'"))
    return both["theirs"] == (both["value"] == 1)


def simulated(rates, random, cases=120, size=1, repeats=1):
    """Draw scores, trials and scenarios. `rates` has each arm's rate by scenario, and `size` is a cluster's."""
    cluster = np.arange(cases) // size
    scenario = cluster % len(next(iter(rates.values())))
    names = [f"c{n}" for n in range(cases)]
    tables = []
    for arm, own in rates.items():
        luck = random.random(cases)[cluster]
        for repeat in range(repeats):
            value = (
                np.where(random.random(cases) < 0.8, luck, random.random(cases)) < np.array(own)[scenario]
            ) * 1.0
            keys = {"case": names, "arm": arm, "repeat": repeat + 1, "cluster": cluster.astype(str)}
            tables.append(pd.DataFrame(keys | {"metric": "correct", "value": value}))
    scores = pd.concat(tables, ignore_index=True)
    broke = (scores["value"] == 0) & (random.random(len(scores)) < 0.5)
    trials = scores[["case", "arm", "repeat"]].assign(
        cost=random.gamma(20, size=len(scores)), broke_contract=broke
    )
    return scores, trials, pd.Series([f"s{each}" for each in scenario], names, name="scenario")


def false_gains(runs, arms=3, **shape):
    """Give the share of runs of identical arms in which a combination is called better, and the mean gain."""
    random, found = np.random.default_rng(1), []
    for _ in range(runs):
        scores, trials, levels = simulated(
            {f"a{n}": [0.4, 0.6, 0.7, 0.8] for n in range(arms)}, random, **shape
        )
        found += analysis.best_route(scores, trials, CORRECT, levels).to_dict("records")
        found += analysis.best_cascade(scores, trials, CORRECT).to_dict("records")
    table = pd.DataFrame(found)
    return (table["verdict"] == "better").sum() / runs, table["difference"].mean()


def macro_f1_coverage(runs, classes, cases, recall, skew=0.0):
    """Give how often the interval holds the true macro F1 of the classes drawn, and its mean width."""
    random, held, widths = np.random.default_rng(2), [], []
    shares = np.arange(1, classes + 1) ** -skew
    joint = recall * np.eye(classes) + (1 - recall) * random.dirichlet(np.full(classes, 0.3), classes)
    joint *= (shares / shares.sum())[:, None]
    truth = 2 * joint.diagonal() / (joint.sum(axis=0) + joint.sum(axis=1))
    for _ in range(runs):
        expected, given = np.divmod(random.choice(classes**2, cases, p=joint.ravel()), classes)
        labels = pd.DataFrame({"case": range(cases), "arm": "a", "expected": expected, "given": given})
        row = analysis.macro_f1(labels.assign(cluster=labels["case"])).iloc[0]
        held.append(row["low"] <= truth[np.unique(expected)].mean() <= row["high"])
        widths.append(row["high"] - row["low"])
    return np.mean(held), np.mean(widths)
