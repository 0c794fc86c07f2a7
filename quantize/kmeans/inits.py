"""Initialization methods for k-means.

Each returns (count, d) new centers, to be used in addition to `fixed_centers`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from quantize.arrays import Floats, multiply_matrices
from quantize.kmeans.nearest import (
    compute_coefficients,
    compute_squared_distances,
    find_nearest_centers,
)
from quantize.kmeans.points import WeightedPoints
from quantize.randomness import RandomGenerator, find_weighted_indices

# With many centers, new ones rarely compete for the same points, so each round adds one new center
# per this many existing ones. 256 centers take 26 rounds.
_EXISTING_PER_NEW_CENTER = 4
# Each center is the best of 2 + ln(k) candidates, less one per this many centers in its batch.
_BATCH_SIZE_PER_DROPPED_TRIAL = 4
_MIN_TRIAL_COUNT = 2


def init_kmeans_plusplus(
    points: WeightedPoints, count: int, fixed_centers: Floats, generator: RandomGenerator
) -> Floats:
    """Choose centers by greedy k-means++ (Arthur and Vassilvitskii, 2007), in batches.

    Candidates are sampled in proportion to their weighted squared distance from the nearest center.
    Of each new center's candidates, the one that lowers the inertia most is kept.
    """
    matrix = points.coordinates.T
    chosen_indices = [
        generator.draw_weighted_indices(points.weights, 0 if len(fixed_centers) else 1)
    ]
    initial_centers = fixed_centers if len(fixed_centers) else matrix[chosen_indices[0]]
    # A score is a squared distance minus the point's squared norm, which no center affects.
    squared_norms = (points.coordinates * points.coordinates).sum(axis=0)
    closest_scores = compute_squared_distances(
        points.homogeneous,
        initial_centers,
        find_nearest_centers(points.homogeneous, initial_centers),
    )
    closest_scores -= squared_norms
    coefficients = compute_coefficients(matrix)
    weights = points.weights.astype(matrix.dtype)
    weights /= weights.max()
    rounds = list(_plan_rounds(len(initial_centers), len(fixed_centers) + count))
    samples = generator.draw_uniform(sum(size * trial_count for size, trial_count in rounds))
    for batch_size, trial_count in rounds:
        candidate_count = batch_size * trial_count
        candidates = find_weighted_indices(
            np.maximum(closest_scores + squared_norms, 0) * weights, samples[:candidate_count]
        )
        samples = samples[candidate_count:]
        scores = multiply_matrices(coefficients.take(candidates, axis=0), points.homogeneous)
        np.minimum(scores, closest_scores, out=scores)
        best_trials = np.vecdot(scores, weights).reshape(batch_size, trial_count).argmin(axis=1)
        best_trials += np.arange(0, candidate_count, trial_count)
        closest_scores = np.minimum.reduce(scores.take(best_trials, axis=0))
        chosen_indices.append(candidates[best_trials])
    return matrix[np.concatenate(chosen_indices)]


def _plan_rounds(center_count: int, target_count: int) -> Iterator[tuple[int, int]]:
    """Yield (centers to add, candidates per center) until there are `target_count` centers."""
    while center_count < target_count:
        batch_size = max(1, center_count // _EXISTING_PER_NEW_CENTER)
        batch_size = min(batch_size, target_count - center_count)
        # Extra candidates help the early centers most, and cost most in the late, large batches.
        trial_count = 2 + int(math.log(target_count)) - batch_size // _BATCH_SIZE_PER_DROPPED_TRIAL
        yield batch_size, max(_MIN_TRIAL_COUNT, trial_count)
        center_count += batch_size


def init_random_points(
    points: WeightedPoints, count: int, fixed_centers: Floats, generator: RandomGenerator
) -> Floats:
    """Sample points by weight, without replacement (Forgy's method)."""
    # Sorting exponential variates with rate = weight gives a weighted random permutation.
    sort_keys = -np.log(generator.draw_uniform(len(points))) / np.maximum(points.weights, 1e-300)
    return points.coordinates.T[np.resize(sort_keys.argsort(kind="stable"), count)]


def init_random_partition(
    points: WeightedPoints, count: int, fixed_centers: Floats, generator: RandomGenerator
) -> Floats:
    """Return the means of a random partition of `points` into `count` clusters."""
    labels = generator.draw_integers(count, len(points))
    return points.compute_means(labels, count)[0]


INITS: dict[str, Callable[[WeightedPoints, int, Floats, RandomGenerator], Floats]] = {
    "kmeans++": init_kmeans_plusplus,
    "random": init_random_points,
    "partition": init_random_partition,
}
