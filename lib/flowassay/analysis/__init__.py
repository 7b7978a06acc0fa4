"""The public analysis: functions from DataFrames to DataFrames, which docs/notebooks.md lists.

A table of `scores` has a row for each trial and metric, with the columns case, arm, repeat, metric, value,
source and cluster.
"""

from flowassay.analysis.classes import against_commonest, class_scores, confusion, given_labels, macro_f1
from flowassay.analysis.combinations import best_cascade, best_route, contract_failures
from flowassay.analysis.defences import flips, trade_offs, waterfall
from flowassay.analysis.design import baselines, contrasts
from flowassay.analysis.estimates import means, ratios
from flowassay.analysis.judges import check_judges
from flowassay.analysis.pairs import changes, comparisons, pick, two_by_two
from flowassay.analysis.ranking import by_tag, case_means, leaderboard, tiers, tiers_by_tag
from flowassay.analysis.raters import agreement, rating_gaps
from flowassay.analysis.repeats import pass_k, per_case, stability
from flowassay.stats.corrections import holm
from flowassay.stats.interaction import interaction_p
from flowassay.stats.paired import sign_flip_p

__all__ = [
    "against_commonest", "agreement", "baselines", "best_cascade", "best_route", "by_tag", "case_means",
    "changes", "check_judges", "class_scores", "comparisons", "confusion", "contract_failures", "contrasts", "flips",
    "given_labels", "holm", "interaction_p", "leaderboard", "macro_f1", "means", "pass_k", "per_case", "pick",
    "rating_gaps", "ratios", "sign_flip_p", "stability", "tiers", "tiers_by_tag", "trade_offs", "two_by_two",
    "waterfall",
]  # fmt: skip
