"""Lloyd's algorithm (Lloyd, 1982), and merge-and-split relocation to escape local optima."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from quantize.arrays import Floats, Labels, multiply_matrices
from quantize.errors import InputError
from quantize.kmeans.nearest import compute_coefficients, find_nearest_centers, to_homogeneous
from quantize.kmeans.points import WeightedPoints, as_matrix
from quantize.randomness import RandomGenerator

# Successive over-relaxation: moving each center this multiple of the way to its cluster's mean
# reaches the same optimum in about half the iterations. A factor of 2 diverges.
_OVER_RELAXATION = 1.7
# Splitting a Gaussian at its mean removes this fraction (2 / pi) of its variance.
_SPLIT_GAIN = 0.64
# The mean of each half then lies this many standard deviations from the original mean.
_SPLIT_OFFSET_SIGMAS = 0.8
# A merge costs this fraction of Ward's estimate, because other neighbors absorb some points.
_MERGE_DISCOUNT = 0.7
# Lloyd iterations after each relocation. Each earlier failure adds one, up to the maximum.
_RELOCATION_ITERATIONS = 3
_MAX_EXTRA_ITERATIONS = 5
# After a failure, gains and costs are multiplied by _MIN_JITTER + uniform(0, range).
_MIN_JITTER = 0.25
_COST_JITTER_RANGE = 1.5  # The range for gains is 1.


@dataclass(frozen=True, eq=False)
class Fit:
    """The result of k-means."""

    centers: Floats
    """(k, d) cluster centers."""
    labels: Labels
    """(n,) index of the nearest center to each point."""
    inertia: float
    """The weighted sum of squared distances from the points to their centers."""
    iterations: int
    """The number of Lloyd iterations that were run."""

    def predict(self, points: ArrayLike) -> Labels:
        """Return the index of the nearest center to each of the (n, d) or (n,) `points`."""
        matrix = as_matrix(points, "points")
        origin = self.centers.mean(axis=0)
        if matrix.shape[1] != len(origin):
            raise InputError(f"points must have {len(origin)} coordinates; got {matrix.shape[1]}")
        return find_nearest_centers(to_homogeneous((matrix - origin).T), self.centers - origin)


def fit_with_restarts(
    points: WeightedPoints,
    init_centers: Callable[[], Floats],
    generator: RandomGenerator,
    *,
    restart_count: int,
    iteration_count: int,
    relocation_count: int,
    final_iteration_count: int = 0,
    fixed_count: int = 0,
    tolerance: float = 0.0,
) -> Fit:
    """Return the fit of lowest inertia among `restart_count` runs of init, Lloyd and relocation.

    `init_centers` returns (k, d) centers, of which the first `fixed_count` never move.
    `final_iteration_count` more Lloyd iterations follow the relocations.
    """

    def run_once() -> Fit:
        fit = run_lloyd(points, init_centers(), fixed_count, iteration_count, tolerance)
        fit = relocate_centers(points, fit, fixed_count, relocation_count, generator)
        if not final_iteration_count:
            return fit
        final = run_lloyd(points, fit.centers, fixed_count, final_iteration_count, tolerance)
        return replace(final, iterations=fit.iterations + final.iterations)

    return min((run_once() for _ in range(restart_count)), key=lambda fit: fit.inertia)


def run_lloyd(
    points: WeightedPoints,
    centers: Floats,
    fixed_count: int,
    max_iterations: int,
    tolerance: float = 0.0,
) -> Fit:
    """Run over-relaxed Lloyd iterations from (k, d) `centers`. The first `fixed_count` never move.

    Stop early when no label changes, or when the total squared shift is at most `tolerance`.
    """
    centers = centers.astype(np.float64)
    labels = find_nearest_centers(points.homogeneous, centers)
    iteration = 0
    while iteration < max_iterations:
        iteration += 1
        means, cluster_weights = points.compute_means(labels, len(centers))
        means[:fixed_count] = centers[:fixed_count]
        cluster_weights[:fixed_count] = 1  # A fixed center is never reseeded.
        has_empty = not cluster_weights.all()
        is_reseeded = has_empty and _reseed_empty_clusters(points, means, cluster_weights, labels)
        shift = means - centers
        has_converged = float((shift * shift).sum()) <= tolerance
        is_relaxed = not (has_converged or is_reseeded or iteration in (1, max_iterations))
        centers = centers + _OVER_RELAXATION * shift if is_relaxed else means
        previous_labels, labels = labels, find_nearest_centers(points.homogeneous, centers)
        if is_relaxed and (previous_labels == labels).all():
            # The result must be the true means, not an over-relaxed step.
            centers = means
            labels = find_nearest_centers(points.homogeneous, means)
        if has_converged or (not is_reseeded and (previous_labels == labels).all()):
            break
    return Fit(centers, labels, points.compute_inertia(centers, labels), iteration)


def relocate_centers(
    points: WeightedPoints, fit: Fit, fixed_count: int, round_count: int, generator: RandomGenerator
) -> Fit:
    """Try `round_count` merge-and-split moves on `fit`, and keep those that lower the inertia."""
    if len(fit.centers) - fixed_count < 2:
        return fit
    total_iterations = fit.iterations
    failure_count = 0
    for _ in range(round_count):
        centers = _merge_and_split(points, fit, fixed_count, failure_count, generator)
        max_iterations = _RELOCATION_ITERATIONS + min(failure_count, _MAX_EXTRA_ITERATIONS)
        trial = run_lloyd(points, centers, fixed_count, max_iterations)
        total_iterations += trial.iterations
        if trial.inertia < fit.inertia:
            fit = trial
        else:
            failure_count += 1
    return replace(fit, iterations=total_iterations)


def _reseed_empty_clusters(
    points: WeightedPoints, means: Floats, cluster_weights: Floats, labels: Labels
) -> bool:
    """Move the `means` of empty clusters, in place, onto the points with the largest errors.

    Return False if every point's error is already zero.
    """
    empty_clusters = np.flatnonzero(cluster_weights == 0)
    errors = points.compute_errors(means, labels)
    worst_points = np.resize((-errors).argsort(kind="stable"), len(empty_clusters))
    means[empty_clusters] = points.coordinates.T[worst_points]
    return bool(errors[worst_points[0]] > 0)


def _merge_and_split(
    points: WeightedPoints,
    fit: Fit,
    fixed_count: int,
    failure_count: int,
    generator: RandomGenerator,
) -> Floats:
    """Return (k, d) centers after merging close pairs of clusters and splitting wide clusters.

    Each merge frees one center, the donor, for one split. The first move is unconditional; further
    moves are made while the split's estimated gain covers the merge's cost.
    """
    centers = fit.centers.copy()
    center_count = len(centers)
    cluster_weights = np.bincount(fit.labels, points.weights, center_count) + 1e-300
    offsets = points.coordinates - centers.T.take(fit.labels, axis=1)
    axis_inertias = np.array(
        [np.bincount(fit.labels, row, center_count) for row in offsets * offsets * points.weights]
    )
    split_axes = axis_inertias.argmax(axis=0)
    split_inertias = axis_inertias.max(axis=0)
    split_offsets = _SPLIT_OFFSET_SIGMAS * np.sqrt(split_inertias / cluster_weights)
    gains = _SPLIT_GAIN * split_inertias
    neighbors, costs = _compute_ward_merges(centers, cluster_weights, fixed_count)
    if failure_count:  # Without jitter, the same move would be tried and fail again.
        gains *= _MIN_JITTER + generator.draw_uniform(center_count)
        costs *= _MIN_JITTER + _COST_JITTER_RANGE * generator.draw_uniform(center_count)

    modified: set[int] = set()
    split_order = iter((-gains).argsort(kind="stable").tolist())
    for donor in costs.argsort(kind="stable").tolist()[: center_count - fixed_count]:
        neighbor = int(neighbors[donor])
        if donor in modified or neighbor in modified:
            continue
        pair = (donor, neighbor)
        target = next((i for i in split_order if i not in modified and i not in pair), None)
        if target is None or (modified and gains[target] < _MERGE_DISCOUNT * costs[donor]):
            break
        modified.update((*pair, target))
        if neighbor >= fixed_count:
            merged_weight = cluster_weights[donor] + cluster_weights[neighbor]
            donor_fraction = cluster_weights[donor] / merged_weight
            centers[neighbor] += donor_fraction * (centers[donor] - centers[neighbor])
        centers[donor] = centers[target]
        centers[donor, split_axes[target]] += split_offsets[target]
        if target >= fixed_count:
            centers[target, split_axes[target]] -= split_offsets[target]
    return centers


def _compute_ward_merges(
    centers: Floats, cluster_weights: Floats, fixed_count: int
) -> tuple[Labels, Floats]:
    """Return each center's nearest neighbor, and the inertia that their merge adds (Ward, 1963)."""
    scores = multiply_matrices(to_homogeneous(centers.T).T, compute_coefficients(centers).T)
    np.fill_diagonal(scores, np.inf)
    neighbors = scores.argmin(axis=1)
    squared_distances = ((centers - centers[neighbors]) ** 2).sum(axis=1)
    neighbor_fractions = cluster_weights[neighbors] / (cluster_weights + cluster_weights[neighbors])
    neighbor_fractions[neighbors < fixed_count] = 1  # A fixed center acts as an infinite weight.
    costs = squared_distances * cluster_weights * neighbor_fractions
    costs[:fixed_count] = np.inf
    return neighbors, costs
