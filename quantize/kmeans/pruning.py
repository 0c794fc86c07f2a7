"""Groups of nearby points, each with the centers that can be nearest to one of its points.

The test is that of the filtering algorithm (Kanungo et al., 2002). The groups have equal sizes,
so that one stacked matrix product searches many of them.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Floats, Labels, Mask, iter_spans, multiply_matrices

_GROUP_SIZE = 192
# numpy sorts keys of 16 bits by radix sort.
_KEY_COUNT = (1 << 16) - 1
# The grid covers this many standard deviations on each side of the mean. Outer cells are unbounded.
_GRID_RADIUS_SIGMAS = 3
_SAMPLE_COUNT = 256
# A bound on the rounding error of a float32 score, relative to the sum of its terms' magnitudes.
_ROUNDING_ERROR = 1e-6


class PointGroups(NamedTuple):
    point_indices: Labels
    """(groups, size). Repeats of one point fill the last group."""
    homogeneous: Floats
    """(groups, d + 1, size)."""
    midpoints: Floats
    """(groups, d + 1) centers of the bounding boxes."""
    radii: Floats
    """(groups, d + 1) half sides of the bounding boxes."""


def group_points(homogeneous: Floats) -> PointGroups:
    """Sort the (d + 1, n) points along a space-filling path, and cut the path into groups."""
    order = _compute_path_keys(homogeneous[:-1]).argsort(kind="stable")
    order = np.append(order, order[-1:].repeat(-len(order) % _GROUP_SIZE))
    points = homogeneous.take(order, axis=1, mode="wrap")
    starts = np.arange(0, len(order), _GROUP_SIZE)
    lower_bounds = np.minimum.reduceat(points, starts, axis=1).T
    upper_bounds = np.maximum.reduceat(points, starts, axis=1).T
    return PointGroups(
        order.reshape(-1, _GROUP_SIZE),
        points.reshape(len(points), -1, _GROUP_SIZE).swapaxes(0, 1),
        (upper_bounds + lower_bounds) / 2,
        (upper_bounds - lower_bounds) / 2,
    )


def iter_candidates(
    groups: PointGroups, coefficients: Floats, score_count: int
) -> Iterator[tuple[Labels, Labels]]:
    """Yield (b,) group indices and their (b, m) candidates among the (k, d + 1) `coefficients`.

    A batch has about `score_count` pairs of a point and a candidate. A group with fewer than m
    candidates repeats its last one.
    """
    center_count = len(coefficients)
    for span in iter_spans(len(groups.radii), max(1, score_count // center_count)):
        is_candidate = _find_candidates(groups.midpoints[span], groups.radii[span], coefficients)
        positions = np.flatnonzero(is_candidate)
        starts = positions.searchsorted(np.arange(0, is_candidate.size + 1, center_count))
        counts, candidates = np.diff(starts), positions % center_count
        pending = (-counts).argsort()  # Groups with similar counts need little padding.
        while len(pending):
            max_count = counts[pending[0]]
            batch_size = max(1, score_count // (max_count * _GROUP_SIZE))
            batch, pending = pending[:batch_size], pending[batch_size:]
            offsets = np.minimum(np.arange(max_count), counts[batch, None] - 1)
            yield span.start + batch, candidates.take(starts[batch, None] + offsets)


def _compute_path_keys(coordinates: Floats) -> NDArray[np.uint16]:
    """Return each point's position on a serpentine path through a grid.

    The path runs along the widest axis, which has the finest cells.
    """
    axis_count, point_count = coordinates.shape
    axis_length = int(min(point_count / _GROUP_SIZE, _KEY_COUNT) ** (1 / axis_count))
    cell_counts = [axis_length] * (axis_count - 1) + [_KEY_COUNT // axis_length ** (axis_count - 1)]
    sample = coordinates[:, :: 1 + point_count // _SAMPLE_COUNT]
    means, extents = sample.mean(axis=1), 2 * _GRID_RADIUS_SIGMAS * sample.std(axis=1)
    keys = np.zeros(point_count, np.uint16)
    for axis, cell_count in zip(extents.argsort(), cell_counts, strict=True):
        if 0 < (width := extents[axis] / cell_count) < np.inf:
            positions = coordinates[axis] - (means[axis] - extents[axis] / 2)
            positions.clip(0, (cell_count - 0.5) * width, out=positions)
            positions /= width
            cells = positions.astype(np.uint16)
            cells += (keys & 1) * (cell_count - 1 - 2 * cells)  # Odd lines run backward.
            keys *= cell_count
            keys += cells
    return keys


def _find_candidates(midpoints: Floats, radii: Floats, coefficients: Floats) -> Mask:
    """Reject a center if the one nearest to a box's midpoint scores lower in the whole box."""
    margins = multiply_matrices(midpoints, coefficients.T)
    labels = margins.argmin(axis=1)
    nearest = coefficients[labels]
    limits = margins[np.arange(len(labels)), labels]
    limits += _ROUNDING_ERROR * np.vecdot(np.abs(nearest), np.abs(midpoints) + radii)
    # Scores are linear, so the least difference between two of them is at a corner of the box.
    for axis, column in enumerate(np.ascontiguousarray(coefficients.T[:-1])):
        slopes = np.abs(column - nearest[:, axis, None])
        slopes *= radii[:, axis, None]
        margins -= slopes
    is_candidate: Mask = ~(margins > limits[:, None])  # After an overflow, NaN rejects nothing.
    return is_candidate
