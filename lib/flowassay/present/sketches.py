"""Small pictures within a table's cells. They take far less time and room than a figure with as many rows."""

from html import escape
from math import isnan

import numpy as np
import pandas as pd

from flowassay.present.colours import COLOURS, INK, MUTED
from flowassay.records import Metric


def intervals(table: pd.DataFrame, metric: Metric | None) -> list[str]:
    """Draw each row's `mean` on the metric's scale, or its `difference` beside zero, in grey unless it is `real`."""
    is_mean = "difference" not in table
    values = table[["low", "mean" if is_mean else "difference", "high"]].to_numpy(float)
    seen = values[np.isfinite(values)].tolist() + ([] if is_mean else [0])
    least, most = (is_mean and metric and metric.scale) or (min(seen, default=0), max(seen, default=0))
    width = (most - least) or 1
    zero = "" if is_mean else f'<path d="M{-200 * least / width:.1f} 0v14" stroke="{INK}"/>'
    reals, pictures = table.get("real", [True] * len(table)), []
    for (low, dot, high), real in zip(200 * (values - least) / width, reals, strict=True):
        colour = COLOURS[0] if real else MUTED
        line = (
            ""
            if isnan(low + high)
            else f'<path d="M{low:.1f} 7H{high:.1f}" stroke="{colour}" stroke-width="2"/>'
        )
        mark = "" if isnan(dot) else f'<circle cx="{dot:.1f}" cy="7" r="3.5" fill="{colour}"/>'
        pictures.append(f'<svg class="interval" viewBox="-4 0 208 14">{zero}{line}{mark}</svg>')
    return pictures


def shaded_cell(text: str, shade: float) -> str:
    """Mark up a cell that is as dark as `shade`, from 0 to 1. One with no shade is left empty."""
    if isnan(shade):
        return "<td></td>"
    shade = min(max(shade, 0), 1)
    ink = ";color:#fff" if shade > 0.7 else ""
    return f'<td style="background:{COLOURS[0]}{round(255 * shade):02x}{ink}">{escape(text)}</td>'
