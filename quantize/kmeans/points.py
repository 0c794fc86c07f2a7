"""Weighted points in the layout that k-means sums fastest, and validation of point arrays."""

from __future__ import annotations

from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quantize.arrays import Floats, Labels
from quantize.errors import InputError
from quantize.kmeans.nearest import compute_squared_distances, to_homogeneous

# Prevents division by zero for an empty cluster. Not a denormal, which a host may flush to zero.
_WEIGHT_EPSILON = np.finfo(np.float64).tiny


class WeightedPoints:
    """(d, n) coordinates with (n,) weights."""

    def __init__(self, coordinates: Floats, weights: Floats) -> None:
        self.homogeneous = to_homogeneous(coordinates)
        self.coordinates = self.homogeneous[:-1]
        self.weights = weights.astype(np.float64, copy=False)
        # A complex number holds two sums. np.add.at updates it as fast as bincount does one.
        self._moments = np.zeros(((len(self.homogeneous) + 1) // 2, len(weights)), np.complex128)
        np.multiply(self.homogeneous[::2], self.weights, out=self._moments.real)
        odd_rows = self.homogeneous[1::2]
        np.multiply(odd_rows, self.weights, out=self._moments.imag[: len(odd_rows)])

    def __len__(self) -> int:
        return len(self.weights)

    def scale_weights(self, factors: Floats) -> WeightedPoints:
        """Return a copy that shares the coordinates, with weights multiplied by (n,) `factors`."""
        scaled = copy(self)
        scaled.weights = self.weights * factors
        scaled._moments = self._moments * factors
        return scaled

    def compute_means(self, labels: Labels, cluster_count: int) -> tuple[Floats, Floats]:
        """Return the clusters' (k, d) means and (k,) total weights. An empty cluster has mean 0."""
        pair_sums = np.zeros((cluster_count, len(self._moments)), np.complex128)
        for column, row in zip(pair_sums.T, self._moments, strict=True):
            np.add.at(column, labels, row)
        sums, axis_count = pair_sums.view(np.float64), len(self.coordinates)
        weights = sums[:, axis_count]
        return sums[:, :axis_count] / (weights[:, None] + _WEIGHT_EPSILON), weights

    def compute_errors(self, centers: Floats, labels: Labels) -> Floats:
        """Return the (n,) weighted squared distances from the points to `centers[labels]`."""
        return compute_squared_distances(self.homogeneous, centers, labels) * self.weights

    def compute_inertia(self, centers: Floats, labels: Labels) -> float:
        return float(self.compute_errors(centers, labels).sum())


def as_numeric_array(values: ArrayLike, name: str) -> NDArray[Any]:
    """Return `values` as a numeric array, or raise an InputError about the parameter `name`."""
    with suppress(ValueError):
        if (array := np.asarray(values)).dtype.kind in "biuf":
            return array
    raise InputError(f"{name} must be a rectangular array of numbers")


def as_matrix(values: ArrayLike, name: str) -> Floats:
    """Return (n, d) or (n,) `values` as a finite (n, d) array: float64, unless they are float32."""
    array = as_numeric_array(values, name)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(
            f"{name} must be a non-empty array of shape (n, d) or (n,); "
            f"got {array.dtype} {array.shape}"
        )
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite")
    matrix: Floats = array if array.dtype == np.float32 else array.astype(np.float64)
    return matrix.reshape(len(array), -1)
