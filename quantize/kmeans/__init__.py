"""Weighted k-means on arbitrary points, independent of the color code."""

from __future__ import annotations

import os
from dataclasses import replace
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from quantize.arrays import Floats
from quantize.errors import InputError, OptionError
from quantize.kmeans.inits import INITS
from quantize.kmeans.lloyd import Fit, fit_with_restarts
from quantize.kmeans.points import WeightedPoints, as_matrix, as_numeric_array
from quantize.randomness import DEFAULT_SEED, RandomGenerator

__all__ = ["DEFAULT_INIT", "INITS", "Fit", "kmeans"]

DEFAULT_INIT = "kmeans++"


def kmeans(
    points: ArrayLike,
    k: int,
    *,
    weights: ArrayLike | None = None,
    init: str | ArrayLike = DEFAULT_INIT,
    restarts: int = 1,
    relocations: int = 0,
    max_iterations: int = 300,
    tolerance: float = 1e-6,
    seed: int | None = DEFAULT_SEED,
) -> Fit:
    """Cluster (n, d) or (n,) `points` around `k` centers.

    Args:
        points: Finite numbers.
        k: The number of centers, from 1 to n.
        weights: (n,) weights. A weight of 3 counts as three copies of the point.
        init: "kmeans++" (greedy), "random" (points), "partition", or (k, d) centers.
        restarts: The number of independent runs. The fit with the lowest inertia is returned.
        relocations: Attempts per run to move the least useful centers to the widest clusters.
        max_iterations: The limit on Lloyd iterations before the relocations, and again after them.
        tolerance: Stop when the centers' total squared shift is at most tolerance * variance.
        seed: The random seed. None draws one from the operating system.

    float32 points are searched in float32, and all others in float64.
    """
    matrix = as_matrix(points, "points")
    point_count, dimension_count = matrix.shape
    point_weights = _as_weights(weights, point_count)
    if not isinstance(k, Integral) or not 1 <= k <= point_count:
        raise OptionError(f"k must be from 1 to the number of points, {point_count}; got {k}")
    if seed is None:
        seed = int.from_bytes(os.urandom(8))
    _check_integer("restarts", restarts, minimum=1)
    _check_integer("relocations", relocations, minimum=0)
    _check_integer("max_iterations", max_iterations, minimum=0)
    _check_integer("seed", seed, minimum=0)
    if not isinstance(tolerance, Real) or not tolerance >= 0:
        raise OptionError(f"tolerance must be a number >= 0; got {tolerance!r}")
    if isinstance(init, str):
        init = init.replace("k-means", "kmeans")
        if init not in INITS:
            raise OptionError(f"init must be centers or one of {', '.join(INITS)}; got {init!r}")

    # Center the points: far from the origin, x.x - 2x.c + c.c suffers catastrophic cancellation.
    origin = np.average(matrix, axis=0, weights=point_weights)
    centered = WeightedPoints((matrix - origin).T.astype(matrix.dtype), point_weights)
    variance = float((centered.coordinates**2 * point_weights).sum() / point_weights.sum())
    generator = RandomGenerator(seed)

    def init_centers() -> Floats:
        if isinstance(init, str):
            return INITS[init](centered, k, matrix[:0], generator)
        centers = as_matrix(init, "init")
        if centers.shape != (k, dimension_count):
            raise OptionError(f"init must have shape {(k, dimension_count)}; got {centers.shape}")
        shifted_centers: Floats = centers - origin
        return shifted_centers

    best_fit = fit_with_restarts(
        centered,
        init_centers,
        generator,
        restart_count=restarts,
        iteration_count=max_iterations,
        relocation_count=relocations,
        final_iteration_count=max_iterations if relocations else 0,
        tolerance=tolerance * variance,
    )
    return replace(best_fit, centers=best_fit.centers + origin)


def _check_integer(name: str, value: int, minimum: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < minimum:
        raise OptionError(f"{name} must be an integer >= {minimum}; got {value!r}")


def _as_weights(weights: ArrayLike | None, point_count: int) -> Floats:
    """Return `weights` as a validated (point_count,) float64 array. None gives all ones."""
    if weights is None:
        return np.ones(point_count)
    array = as_numeric_array(weights, "weights").astype(np.float64)
    if array.shape != (point_count,):
        raise InputError(f"weights must have shape ({point_count},); got {array.shape}")
    if not np.isfinite(array).all() or array.min() < 0 or not array.any():
        raise InputError("weights must be finite, non-negative, and not all zero")
    return array
