"""Fills: the colors of an image's flat areas, in which any error is visible."""

from __future__ import annotations

import numpy as np

from quantize.arrays import Labels, Mask
from quantize.color.pixels import TRANSPARENT, get_channels
from quantize.engine import tuning
from quantize.engine.histogram import Histogram
from quantize.model.palette import ColorTable

_MAX_FILL_COUNT = 256
# A color with under this fraction of the smallest fill's pixels cannot outweigh any fill.
_MIN_NEIGHBOR_FRACTION = 1 / 16


def find_fill_colors(histogram: Histogram) -> Labels:
    """Return the fills as indices into `histogram`, the largest first."""
    flat_counts = histogram.flat_counts
    min_count = max(tuning.MIN_FILL_FRACTION * histogram.counts.sum(), tuning.MIN_FILL_PIXELS)
    indices = np.flatnonzero(flat_counts >= min_count)
    indices = indices[(-flat_counts[indices]).argsort(kind="stable")][:_MAX_FILL_COUNT]
    if not len(indices):
        return indices
    min_neighbor_count = flat_counts[indices[-1]] * _MIN_NEIGHBOR_FRACTION
    neighbors = np.flatnonzero(histogram.counts >= min_neighbor_count)
    is_similar = np.ones((len(indices), len(neighbors)), bool)
    for levels, neighbor_levels in zip(
        get_channels(histogram.colors[indices]).T.astype(np.int16, order="C"),
        get_channels(histogram.colors[neighbors]).T.astype(np.int16, order="C"),
        strict=True,
    ):
        is_similar &= np.abs(levels[:, None] - neighbor_levels) <= tuning.FILL_NEIGHBORHOOD_LEVELS
    similar_counts = np.einsum("fn,n->f", is_similar, histogram.counts[neighbors])
    is_dominant = histogram.counts[indices] >= tuning.FILL_DOMINANCE * similar_counts
    return indices[np.flatnonzero(is_dominant)]


def find_lockable_entries(table: ColorTable, histogram: Histogram) -> Mask:
    """Return the entries that keep every pixel of their exact color, whatever its bits cost.

    In a fitted palette these are the fills and the `keep` colors: other exact matches are chance.
    """
    if not table.is_fitted:
        return np.ones(len(table.colors), bool)
    fills = histogram.colors[find_fill_colors(histogram)]
    locked = table.colors[: 0 if table.is_sealed else table.fixed_count]
    lockable_colors = {TRANSPARENT, *fills.tolist(), *locked.tolist()}
    return np.array([color in lockable_colors for color in table.colors.tolist()])
