"""Agreement between two sources of scores on the same items."""

from math import nan

import numpy as np
from numpy.typing import ArrayLike


def icc(first: ArrayLike, second: ArrayLike) -> float:
    """Give Shrout and Fleiss's ICC(2,1), for absolute agreement. It is NaN where the scores do not vary."""
    scores = np.column_stack([first, second]).astype(float)
    items = len(scores)
    if items < 2:
        return nan
    between_items = 2 * scores.mean(axis=1).var(ddof=1)
    between_raters = items * scores.mean(axis=0).var(ddof=1)
    residual = (scores[:, 0] - scores[:, 1]).var(ddof=1) / 2
    spread = between_items + residual + 2 * (between_raters - residual) / items
    return float((between_items - residual) / spread) if spread > 1e-12 else nan
