"""Nearest-center search as a matrix product.

|x - c|^2 = x.x + [x, 1].[-2c, c.c]. The term x.x is the same for every center, so only the second
term, the score, is computed. Points are stored in homogeneous coordinates as a (d + 1, n) array
whose last row is all ones, so that each numpy call runs along the long axis.
"""

from __future__ import annotations

import numpy as np

from quantize.arrays import Floats, Labels, iter_spans, multiply_matrices
from quantize.kmeans.pruning import group_points, iter_candidates

# Scores computed per block, sized to fit the CPU cache. With a power of two, the rows of a block
# would compete for the same cache sets.
_BLOCK_SCORE_COUNT = 128_000
# argmin has a fixed overhead per point, so row-wise reductions win for few centers and many points.
_ROW_WISE_CENTER_LIMIT = 32
_ROW_WISE_POINT_THRESHOLD = 640
# From these sizes, pruning saves more time than grouping the points takes.
_MIN_PRUNED_CENTERS = 32
_MIN_PRUNED_POINTS = 1 << 14
_MAX_PRUNED_AXES = 4


def to_homogeneous(coordinates: Floats) -> Floats:
    """Return (d, n) `coordinates` with a row of ones appended, as a (d + 1, n) array."""
    homogeneous = np.empty((len(coordinates) + 1, coordinates.shape[1]), coordinates.dtype)
    homogeneous[:-1] = coordinates
    homogeneous[-1] = 1
    return homogeneous


def compute_coefficients(centers: Floats) -> Floats:
    """Return the (k, d + 1) rows [-2c, c.c] for (k, d) `centers`."""
    return np.concatenate([-2 * centers, (centers * centers).sum(axis=1, keepdims=True)], axis=1)


def find_lowest_scores(homogeneous: Floats, coefficients: Floats) -> Labels:
    """Return argmin(coefficients @ homogeneous, axis=0), for shapes (k, d + 1) and (d + 1, n).

    Ties go to the lowest index.
    """
    center_count, point_count = len(coefficients), homogeneous.shape[1]
    if (
        center_count < _MIN_PRUNED_CENTERS
        or point_count < _MIN_PRUNED_POINTS
        or len(homogeneous) > _MAX_PRUNED_AXES + 1
    ):
        return _search_exhaustively(homogeneous, coefficients)
    groups = group_points(homogeneous)
    labels = np.empty(point_count, np.intp)
    for batch, candidates in iter_candidates(groups, coefficients, _BLOCK_SCORE_COUNT):
        point_indices = groups.point_indices[batch]
        scores = np.empty((candidates.shape[1], *point_indices.shape), homogeneous.dtype)
        batch_coefficients = coefficients.take(candidates, axis=0)
        np.matmul(batch_coefficients, groups.homogeneous[batch], out=scores.swapaxes(0, 1))
        labels[point_indices] = _find_first_minimum(scores, candidates.T[..., None], center_count)
    return labels


def rank_lowest_scores(homogeneous: Floats, coefficients: Floats, rank_count: int) -> Labels:
    """Like `find_lowest_scores`, but return the (rank_count, n) lowest, in ascending order."""
    if rank_count == 1:
        return find_lowest_scores(homogeneous, coefficients)[None]
    labels = np.empty((rank_count, homogeneous.shape[1]), np.intp)
    for span in iter_spans(labels.shape[1], _BLOCK_SCORE_COUNT // 2 // len(coefficients)):
        scores = multiply_matrices(homogeneous[:, span].T, coefficients.T)
        row_starts = np.arange(0, scores.size, len(coefficients))
        for rank_labels in labels[:, span]:
            scores.put(row_starts + scores.argmin(axis=1, out=rank_labels), np.inf)
    return labels


def find_nearest_centers(homogeneous: Floats, centers: Floats) -> Labels:
    """Return the index of the nearest of (k, d) `centers` for each of the (d + 1, n) points."""
    coefficients = compute_coefficients(centers.astype(homogeneous.dtype, copy=False))
    return find_lowest_scores(homogeneous, coefficients)


def compute_squared_distances(homogeneous: Floats, centers: Floats, labels: Labels) -> Floats:
    """Return the (n,) squared distances from the (d + 1, n) points to `centers[labels]`."""
    offsets = centers.T.astype(homogeneous.dtype).take(labels, axis=1)
    offsets -= homogeneous[:-1]
    offsets *= offsets
    distances: Floats = offsets.sum(axis=0)
    return distances


def _search_exhaustively(homogeneous: Floats, coefficients: Floats) -> Labels:
    point_count = homogeneous.shape[1]
    is_row_wise = (
        len(coefficients) < _ROW_WISE_CENTER_LIMIT and point_count > _ROW_WISE_POINT_THRESHOLD
    )
    search = _search_row_wise if is_row_wise else _search_with_argmin
    block_size = max(1, _BLOCK_SCORE_COUNT // len(coefficients))
    if point_count <= block_size:
        return search(homogeneous, coefficients)
    labels = np.empty(point_count, np.intp)
    for start in range(0, point_count, block_size):
        stop = start + block_size
        labels[start:stop] = search(homogeneous[:, start:stop], coefficients)
    return labels


def _search_with_argmin(homogeneous: Floats, coefficients: Floats) -> Labels:
    labels: Labels = multiply_matrices(homogeneous.T, coefficients.T).argmin(axis=1)
    return labels


def _search_row_wise(homogeneous: Floats, coefficients: Floats) -> Labels:
    scores = multiply_matrices(coefficients, homogeneous)
    return _find_first_minimum(scores, np.arange(len(scores))[:, None], len(scores))


def _find_first_minimum(scores: Floats, indices: Labels, center_count: int) -> Labels:
    """Return the lowest of the `indices` at which `scores` is minimal along axis 0."""
    last_index = center_count - 1
    # A minimum has a rank that falls with its index, and any other score has the rank 0.
    ranks = (last_index - indices).astype(np.min_scalar_type(last_index))
    ranks = ranks * (scores == scores.min(axis=0)).view(np.uint8)
    labels: Labels = np.subtract(last_index, ranks.max(axis=0), dtype=np.intp)
    return labels
