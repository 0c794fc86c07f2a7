"""Threshold tiles for ordered dithering. A tile of n cells is a permutation of range(n)."""

from __future__ import annotations

from functools import cache

import numpy as np

from quantize.arrays import Labels
from quantize.randomness import RandomGenerator

_BAYER_SIDE = 8
_BLUE_NOISE_SIDE = 64
# The standard deviation, in pixels, of the Gaussian that measures dot density.
_BLUE_NOISE_SIGMA = 1.7
# The initial random pattern has one dot per this many cells.
_CELLS_PER_INITIAL_DOT = 10
# Added to the density at each dot, so that argmax always finds a dot and argmin an empty cell.
_DOT_BIAS = 1e3


@cache
def build_bayer_tile() -> Labels:
    """Return the recursive dispersed-dot matrix (Bayer, 1973)."""
    tile = np.zeros((1, 1), np.intp)
    while len(tile) < _BAYER_SIDE:
        tile = np.block([[4 * tile, 4 * tile + 2], [4 * tile + 3, 4 * tile + 1]])
    return tile


@cache
def build_blue_noise_tile() -> Labels:
    """Return a blue-noise tile made by the void-and-cluster method (Ulichney, 1993)."""
    side = _BLUE_NOISE_SIDE
    cell_count = side * side
    wrapped_distances = np.minimum(np.arange(side), side - np.arange(side))
    squared_distances = wrapped_distances[:, None] ** 2 + wrapped_distances**2
    # With 2x2 copies of the kernel, every toroidal shift of it is a slice.
    kernel = np.tile(np.exp(-squared_distances / (2 * _BLUE_NOISE_SIGMA**2)), (2, 2))
    kernel[::side, ::side] += _DOT_BIAS
    density = np.zeros((side, side))
    has_dot = np.zeros(cell_count, bool)

    def flip_dot(cell: int) -> int:
        y, x = divmod(cell, side)
        has_dot[cell] ^= True
        shifted_kernel = kernel[side - y : 2 * side - y, side - x : 2 * side - x]
        (np.add if has_dot[cell] else np.subtract)(density, shifted_kernel, out=density)
        return cell

    shuffled_cells = RandomGenerator().draw_uniform(cell_count).argsort()
    for cell in shuffled_cells[: cell_count // _CELLS_PER_INITIAL_DOT].tolist():
        flip_dot(cell)
    # Move a dot from the tightest cluster to the largest void, until both are the same cell.
    while flip_dot(int(density.argmax())) != flip_dot(int(density.argmin())):
        pass
    # Rank those dots by removing clusters, restore them, and rank the rest by filling voids.
    removal_order = [flip_dot(int(density.argmax())) for _ in range(int(has_dot.sum()))]
    order = [flip_dot(cell) for cell in reversed(removal_order)]
    order += [flip_dot(int(density.argmin())) for _ in range(cell_count - len(order))]
    return np.argsort(order).reshape(side, side)


TILES = {"bayer": build_bayer_tile, "blue-noise": build_blue_noise_tile}
