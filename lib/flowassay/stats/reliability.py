"""How dependably one case passes over its repeats."""

from math import comb

import numpy as np
from numpy.typing import ArrayLike

from flowassay.stats.intervals import Floats


def pass_all(passes: int, repeats: int, k: int) -> float:
    """Give pass^k: the unbiased chance that all of k tries pass (Yao et al., τ-bench)."""
    return comb(passes, k) / comb(repeats, k)


def pass_any(passes: int, repeats: int, k: int) -> float:
    """Give pass@k: the unbiased chance that at least one of k tries passes (Chen et al., Codex)."""
    return 1 - comb(repeats - passes, k) / comb(repeats, k)


def time_steadiness(mean_seconds: ArrayLike, sd_seconds: ArrayLike) -> Floats:
    """Give 1 − sd / mean, and not below 0. Times a case's success share, it is the stability coefficient."""
    mean = np.asarray(mean_seconds, float)
    return np.maximum(0, 1 - np.asarray(sd_seconds, float) / np.where(mean > 0, mean, np.nan))
