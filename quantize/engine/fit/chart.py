"""Selection of the best subset of a color chart: k-medoids, with the chart as the candidates.

The search has the BUILD and SWAP phases of PAM (Kaufman and Rousseeuw, 1990).
"""

from __future__ import annotations

import numpy as np

from quantize.arrays import Floats, Labels, multiply_matrices
from quantize.color.pixels import Pixels
from quantize.color.spaces import ColorSpace
from quantize.engine.fit.binning import bin_points
from quantize.engine.histogram import Histogram
from quantize.kmeans.nearest import compute_coefficients, find_nearest_centers
from quantize.kmeans.points import WeightedPoints

_BIN_COUNT = 1500
# In a longer chart, only the colors that are nearest to at least one bin are candidates.
_MAX_CANDIDATE_COUNT = 1024
_MAX_SWAP_PASSES = 4


def select_chart_colors(
    histogram: Histogram, chart: Pixels, count: int, space: ColorSpace
) -> Labels:
    """Return the sorted indices of the `count` colors of `chart` that best fit `histogram`."""
    visible = histogram.select_colors(histogram.colors > 0)
    if not len(visible.colors):
        return np.arange(count)
    bins = bin_points(
        WeightedPoints(space.to_points(visible.colors, alpha=True), visible.counts), _BIN_COUNT
    )[0]
    chart_points = space.to_points(chart, alpha=True).T
    candidates = np.arange(len(chart))
    nearest_indices = np.unique(find_nearest_centers(bins.homogeneous, chart_points))
    if len(nearest_indices) <= count:
        padding_indices = np.setdiff1d(candidates, nearest_indices)[: count - len(nearest_indices)]
        return np.union1d(nearest_indices, padding_indices)
    if len(chart) > _MAX_CANDIDATE_COUNT:
        candidates = nearest_indices
    costs = multiply_matrices(compute_coefficients(chart_points[candidates]), bins.homogeneous)
    costs = (costs - costs.min(axis=0)) * bins.weights.astype(np.float32)
    return np.sort(candidates[_select_medoids(costs, count)])


def _select_medoids(costs: Floats, count: int) -> list[int]:
    """Return `count` rows of (candidates, points) `costs` whose column minima have a low sum."""

    def find_best_addition(selected: list[int]) -> int:
        current_costs = costs[selected].min(axis=0, initial=np.inf)
        total_costs = np.minimum(costs, current_costs).sum(axis=1)
        total_costs[selected] = np.inf
        return int(total_costs.argmin())

    medoids: list[int] = []
    for _ in range(count):
        medoids.append(find_best_addition(medoids))
    for _ in range(_MAX_SWAP_PASSES):
        previous_medoids = set(medoids)
        for _ in range(count):  # Replace each medoid in turn with the best candidate.
            medoids = [*medoids[1:], find_best_addition(medoids[1:])]
        if set(medoids) == previous_medoids:
            break
    return medoids
