"""The report's tables as CSV files."""

from pathlib import Path

import pandas as pd

from flowassay.analysis import (
    agents,
    choice,
    costs,
    experiments,
    failures,
    layers,
    operations,
    outcomes,
    pairs,
    ranking,
    raters,
    repairs,
    stability,
)
from flowassay.present.decision import decision_of
from flowassay.runs.results import Results

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def tables(results: Results) -> dict[str, pd.DataFrame]:
    scores, metrics, planned = results.scores, list(results.metrics.values()), ranking.planned_pairs(results)
    made = {
        "decision": decision_of(results).table,
        "trials": results.trials,
        "scores": scores,
        "findings": results.findings,
        "deductions": results.deductions,
        "leaderboard": ranking.leaderboard(scores, metrics),
        "comparisons": ranking.verdicts(results, metrics, planned),
        "stability": stability.stability(results, metrics),
        "pass_k": stability.pass_k(results, metrics),
        "coverage": costs.coverage(results),
        "spending": costs.spending(results, results.metric),
    }
    main, tags = results.group("main"), ranking.slicing_tags(results)
    stacked = {
        "tiers": [ranking.tiers(results, metric) for metric in main],
        "mcnemar": [pairs.two_by_two(scores, metric, planned) for metric in main if metric.yes_no],
        "slices": [ranking.by_tag(results, metric, tag) for metric in main for tag in tags],
    }
    made |= {name: pd.concat(parts) for name, parts in stacked.items() if parts}
    if main and "scenario" in tags:
        made["recommendations"] = choice.by_scenario(results, main[0])
    optional = {
        "flips": layers.flips(results),
        "trade_offs": layers.trade_offs(results),
        "waterfall": layers.waterfall(results),
        "causes": repairs.causes(results),
        "disputed_labels": repairs.disputed_labels(results),
        "repairs": repairs.repair_calls(results),
        "repair_success": repairs.repair_success(results),
        "calls": operations.sampled_calls(results),
        "label_consistency": operations.label_consistency(results),
        "prompt_effects": experiments.prompt_effects(results),
        "outcomes": outcomes.confusion(results),
        "review": experiments.review_gains(results),
    }
    made |= {name: table for name, table in optional.items() if len(table)}
    if results.assessments:
        made["taxonomy"] = failures.class_shares(results, results.findings).reset_index()
        made["layers"] = experiments.layers(results).reset_index()
    if agents.has_agents(results):
        made |= {name: table(results) for name, table in agents.TABLES.items()}
    if "executable_repaired" in results.metrics:
        made["recovered"] = experiments.recovered(results)
    if experiments.can_measure_bloat(results):
        made["few_shot"] = experiments.bloat_effects(results)
        made["few_shot_interaction"] = experiments.bloat_interaction(results)
    if not results.ratings.empty:
        made |= {
            "ratings": results.ratings,
            "agreement": raters.agreement(results),
            "gaps": raters.gaps(results),
        }
    return made


def write_tables(results: Results, folder: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables(results).items():
        for column in table.select_dtypes(["str", "object"]):
            table = table.assign(
                **{column: table[column].astype("str").str.replace(_FORMULA, r"'\1", regex=True)}
            )
        table.to_csv(folder / f"{name}.csv", index=False, lineterminator="\r\n")
