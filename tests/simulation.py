"""Seeded studies with a known truth, to measure false positives and interval coverage."""

import numpy as np

from flowassay.stats.intervals import cluster_sums, difference_interval, mean_interval
from flowassay.stats.paired import mcnemar_p, sign_flip

REPEATS = 3

# Clusters, cases in the largest cluster, the two arms' true rates, and how alike cases are (low: unalike).
SETTINGS = [
    (14, 1, 0.7, 0.7, 1),
    (14, 1, 0.93, 0.93, 1),
    (14, 1, 0.69, 0.93, 0.5),
    (14, 1, 0.5, 0.5, 20),
    (27, 4, 0.5, 0.5, 2),
    (27, 4, 0.3, 0.6, 2),
    (120, 1, 0.5, 0.5, 1),
    (120, 1, 0.05, 0.15, 1),
]


def simulate(clusters, largest, rate_a, rate_b, likeness, studies, seed=0):
    """The shares of studies that find a difference, cover the true rate, cover the true difference."""
    random = np.random.default_rng(seed)
    outcomes = []
    for _ in range(studies):
        cluster = np.repeat(np.arange(clusters), random.integers(1, largest + 1, clusters))
        chances = [
            random.beta(rate * likeness, (1 - rate) * likeness, clusters)[cluster]
            for rate in (rate_a, rate_b)
        ]
        a, b = (random.random((len(cluster), REPEATS)) < chance[:, None] for chance in chances)
        differences = b.mean(axis=1) - a.mean(axis=1)
        rate = mean_interval(b.mean(axis=1), cluster, b.size)
        gain = difference_interval(differences, cluster)
        outcomes.append(
            (
                sign_flip(cluster_sums(differences, cluster)[0]).p < 0.05,
                mcnemar_p(int((a & ~b).sum()), int((b & ~a).sum())) < 0.05,
                rate.low <= rate_b <= rate.high,
                gain.low <= rate_b - rate_a <= gain.high,
            )
        )
    return dict(zip(("significant", "pooled", "rate", "difference"), np.mean(outcomes, axis=0), strict=True))
