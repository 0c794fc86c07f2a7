"""Grid binning, which reduces many colors to a few weighted points to speed up k-means."""

from __future__ import annotations

import numpy as np

from quantize.arrays import Labels
from quantize.engine.distinct import group_values
from quantize.kmeans.points import WeightedPoints

# A photo's colors occupy about (_COLOR_EXTENT / cell_size) ** _FRACTAL_DIMENSION grid cells.
_COLOR_EXTENT = 115
_FRACTAL_DIMENSION = 2.45
# The cell size is adjusted until the bin count is within these multiples of the target.
_MIN_COUNT_RATIO = 0.5
_MAX_COUNT_RATIO = 2.5
_MAX_ATTEMPTS = 4
# Up to this multiple of the target, points are not binned.
_MAX_UNBINNED_RATIO = 2
# Cells per axis in a 32-bit key. A coordinate that overflows merges distant cells, which is rare.
_KEY_RADIX_4D = 251
_KEY_RADIX_3D = 4 * _KEY_RADIX_4D


def bin_points(points: WeightedPoints, target_count: int) -> tuple[WeightedPoints, Labels]:
    """Return the weighted means of about `target_count` grid cells, and each point's cell index."""
    if len(points) <= _MAX_UNBINNED_RATIO * target_count:
        return points, np.arange(len(points))
    cell_size = _COLOR_EXTENT / target_count ** (1 / _FRACTAL_DIMENSION)
    for _ in range(_MAX_ATTEMPTS):
        cell_count, labels = _group_by_cell(points, cell_size)
        if _MIN_COUNT_RATIO * target_count <= cell_count <= _MAX_COUNT_RATIO * target_count:
            break
        cell_size *= (cell_count / target_count) ** (1 / _FRACTAL_DIMENSION)
    means, weights = points.compute_means(labels, cell_count)
    return WeightedPoints(means.T.astype(np.float32), weights), labels


def _group_by_cell(points: WeightedPoints, cell_size: float) -> tuple[int, Labels]:
    """Return the number of occupied cells, and each point's index among them."""
    cell_coordinates = np.floor(points.coordinates * np.float32(1 / cell_size)).astype(np.int32)
    radix = _KEY_RADIX_4D if len(cell_coordinates) == 4 else _KEY_RADIX_3D
    keys = cell_coordinates[0]
    for row in cell_coordinates[1:]:
        keys = keys * radix + row
    occupied_keys, labels = group_values(keys.view(np.uint32))
    return len(occupied_keys), labels
