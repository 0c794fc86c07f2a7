"""Seeded random arrays without numpy.random, whose import takes as long as a small palette fit."""

from __future__ import annotations

import random

import numpy as np
from numpy.typing import NDArray

DEFAULT_SEED = 0


class RandomGenerator:
    """A seeded source of random arrays that uses no global state."""

    def __init__(self, seed: int = DEFAULT_SEED) -> None:
        self._stream = random.Random(int(seed))

    def draw_uniform(self, count: int) -> NDArray[np.float64]:
        """Return `count` uniform samples from the open interval (0, 1)."""
        words: NDArray[np.uint32] = np.frombuffer(self._stream.randbytes(4 * count), "<u4")
        return (words + 0.5) / 2.0**32

    def draw_integers(self, limit: int, count: int) -> NDArray[np.intp]:
        """Return `count` uniform samples from range(limit)."""
        return (self.draw_uniform(count) * limit).astype(np.intp)

    def draw_weighted_indices(self, weights: NDArray[np.floating], count: int) -> NDArray[np.intp]:
        """Return `count` indices sampled in proportion to `weights`, with replacement."""
        return find_weighted_indices(weights, self.draw_uniform(count))


def find_weighted_indices(
    weights: NDArray[np.floating], fractions: NDArray[np.float64]
) -> NDArray[np.intp]:
    """Return the indices at which the cumulative sum of `weights` reaches `fractions` * total."""
    cumulative_weights = np.add.accumulate(weights.astype(np.float64, copy=False))
    indices: NDArray[np.intp] = cumulative_weights.searchsorted(fractions * cumulative_weights[-1])
    return indices
