"""What a run's metrics are: their scales, directions and groups."""

from collections.abc import Collection, Mapping
from dataclasses import asdict

import pandas as pd

from flowassay.kinds.table import kind_of
from flowassay.records import Metric, Study, scale_of


def _declared(study: Study, but: Collection[str]) -> dict[str, Metric]:
    own = {each.name: each for each in kind_of(study).metrics if each.name not in but} if study.kind else {}
    return own | {name: judge.metric(name) for name, judge in study.judges.items()}


def metrics_table(study: Study, scores: pd.DataFrame, users: Mapping[str, bool]) -> pd.DataFrame:
    """Give the fields of each Metric that has a value. `users` says of users' metrics whether more is better."""
    measured = set(scores["metric"][scores["value"].notna()].unique())
    metrics = {name: metric for name, metric in _declared(study, users).items() if name in measured}
    metrics |= undeclared_metrics(study, scores, users)
    binary = scores["value"].fillna(0).isin([0, 1]).groupby(scores["metric"]).all()
    rows = [
        asdict(each) | {"yes_no": bool(each.maximum == 1 and binary[name])} for name, each in metrics.items()
    ]
    return pd.DataFrame(rows, dtype=object)


def undeclared_metrics(
    study: Study, scores: pd.DataFrame, users: Mapping[str, bool] | None = None
) -> dict[str, Metric]:
    """Describe the metrics that the kind does not, with the scale that was given or that their values show."""
    users = users or {}
    declared = _declared(study, users)
    values = scores[["metric", "value"]].dropna().groupby("metric", sort=False)["value"]
    metrics = {}
    for name, (lowest, highest) in values.agg(["min", "max"]).iterrows():
        if name not in declared:
            minimum, maximum = study.scales.get(name) or scale_of(name, lowest, highest) or (0, None)
            group = "field" if "." in name and name.partition(".")[0] in declared else "main"
            if group == "field" and highest <= 1:
                minimum, maximum = 0, 1  # f1.total_cost is a share, whatever its name suggests.
            better = users.get(name, name not in study.lower_is_better)
            metrics[name] = Metric(
                name, maximum=maximum, higher_is_better=better, group=group, minimum=minimum
            )
    return metrics
